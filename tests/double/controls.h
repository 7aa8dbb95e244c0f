// Controls are the questions and requests that a client puts to an object. The upper half of a control's
// number is the class that defines it. Each file controls_*.cpp answers those of one class or one feature.
#pragma once

#include <cstdio>

#include "objects.h"

namespace kernel_double {

// The sizes of a card's two windows on the PCI bus.
constexpr NvU64 kRegistersSize = NvU64{1} << 24;
constexpr NvU64 kApertureSize = NvU64{1} << 36;

struct Control {
  NvHandle client;
  const Gpu* gpu;  // null if the object is the client itself
  NvU32 command;
  void* parameters;
  NvU32 size;

  // Hands the parameters to a function that fills them in. One that returns no status always succeeds.
  template <typename Result, typename Parameters, typename... Subject>
  NV_STATUS answer(Result (*function)(Parameters&, Subject...)) const {
    if (size < sizeof(Parameters)) return NV_ERR_INVALID_PARAM_STRUCT;
    if constexpr (std::is_void_v<Result>) {
      function(*static_cast<Parameters*>(parameters), subject<Subject>()...);
      return NV_OK;
    } else {
      return function(*static_cast<Parameters*>(parameters), subject<Subject>()...);
    }
  }

 private:
  // After its parameters, such a function may take the GPU, the client's handle, or both.
  template <typename Subject>
  Subject subject() const {
    if constexpr (std::is_same_v<Subject, const Gpu&>) {
      return *gpu;
    } else {
      return client;
    }
  }
};

NV_STATUS answer_control(const Control& control);

// Each returns nothing for a control that is not its own. All but the first need a GPU.
using Answer = std::optional<NV_STATUS>;
Answer answer_for_client(const Control& control);
Answer answer_for_device(const Control& control);
Answer answer_for_subdevice(const Control& control);
Answer answer_for_graphics(const Control& control);
Answer answer_for_memory(const Control& control);
Answer answer_for_mig(const Control& control);
Answer answer_for_nvlink(const Control& control);
Answer answer_for_rendering(const Control& control);

void get_peer_capabilities(NV0000_CTRL_SYSTEM_GET_P2P_CAPS_PARAMS& out);

// Returns the length with the final NUL.
template <typename Character, size_t kSize>
NvU32 put_text(Character (&field)[kSize], const std::string& text) {
  return snprintf(reinterpret_cast<char*>(field), kSize, "%s", text.c_str()) + 1;
}

template <size_t kSize>
NvU32 put_uuid(NvU8 (&field)[kSize], const Uuid& uuid, bool is_binary) {
  if (!is_binary) return put_text(field, uuid.text);
  std::copy(uuid.bytes.begin(), uuid.bytes.end(), field);
  return uuid.bytes.size();
}

// Several controls bring a list of numbered questions, each with room for one word in answer.
using Fact = NvU32 (*)(const Gpu& gpu, NvU32 index);
inline void put_facts(void* list, NvU32 length, const Gpu& gpu, Fact fact) {
  for (NVXXXX_CTRL_XXX_INFO& entry : std::span(static_cast<NVXXXX_CTRL_XXX_INFO*>(list), length)) {
    entry.data = fact(gpu, entry.index);
    trace("  fact %#x: %#x", entry.index, entry.data);
  }
}

// The headers give a capability as "BYTE:MASK" in a table of bytes. This is its bit in a table that is one
// word. NOLINTNEXTLINE(bugprone-macro-parentheses)
#define CAPABILITY_BIT(capability) (NvU32{false ? capability} << 8 * (true ? capability))

}  // namespace kernel_double
