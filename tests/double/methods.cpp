#include "methods.h"

#include <atomic>
#include <vector>

#include "addresses.h"
#include "launches.h"

// The registers that matter here are at the same addresses from Turing to Hopper, so Ampere's names serve
// all.
namespace kernel_double {
namespace {

constexpr NvU32 kWordsOfDescriptor = 64;
constexpr NvU32 kWordsOfLongDescriptor = 96;
// From Hopper on, this bit of SET_INLINE_QMD_ADDRESS_A announces a long descriptor.
constexpr NvU32 kIsLongDescriptor = 1U << 30;

template <typename Word>
bool is_released(NvU32 operation, NvU64 address, Word wanted) {
  const auto now = [&] { return std::atomic_ref(*value_at<Word>(address)).load(); };
  switch (operation) {
    case NVC56F_SEM_EXECUTE_OPERATION_ACQUIRE: return now() == wanted;
    case NVC56F_SEM_EXECUTE_OPERATION_ACQ_STRICT_GEQ: return now() >= wanted;
    case NVC56F_SEM_EXECUTE_OPERATION_ACQ_CIRC_GEQ:
      return static_cast<std::make_signed_t<Word>>(now() - wanted) >= 0;
    case NVC56F_SEM_EXECUTE_OPERATION_ACQ_AND: return (now() & wanted) != 0;
    default: return true;
  }
}

// SEMAPHORED is the older form of SEM_EXECUTE.
NvU32 as_newer_operation(NvU32 semaphore_d) {
  switch (REF_VAL(NVC56F_SEMAPHORED_OPERATION, semaphore_d)) {
    case NVC56F_SEMAPHORED_OPERATION_ACQUIRE: return NVC56F_SEM_EXECUTE_OPERATION_ACQUIRE;
    case NVC56F_SEMAPHORED_OPERATION_ACQ_GEQ: return NVC56F_SEM_EXECUTE_OPERATION_ACQ_CIRC_GEQ;
    case NVC56F_SEMAPHORED_OPERATION_ACQ_AND: return NVC56F_SEM_EXECUTE_OPERATION_ACQ_AND;
    case NVC56F_SEMAPHORED_OPERATION_RELEASE: return NVC56F_SEM_EXECUTE_OPERATION_RELEASE;
    default: return NVC56F_SEM_EXECUTE_OPERATION_REDUCTION;
  }
}

// Writes `count` copies of the lowest `width` bytes of `value`.
void fill(NvU64 address, NvU32 value, NvU32 width, NvU64 count) {
  constexpr NvU64 kCopiesPerBlock = 4096;
  std::vector<char> block(std::min(count, kCopiesPerBlock) * width);
  for (size_t i = 0; i < block.size(); ++i) block[i] = static_cast<char>(value >> 8 * (i % width));
  for (NvU64 done = 0; done < count; done += kCopiesPerBlock)
    write_bytes(address + done * width,
                std::span(block).first(std::min(count - done, kCopiesPerBlock) * width));
}

}  // namespace

std::optional<Semaphore> semaphore_of(const Method& method, Registers& channel) {
  if (method.address == NVC56F_SEMAPHORED) {
    return Semaphore{as_newer_operation(method.value), channel.pair(NVC56F_SEMAPHOREA, NVC56F_SEMAPHOREB),
                     channel[NVC56F_SEMAPHOREC], false};
  }
  if (method.address != NVC56F_SEM_EXECUTE) return std::nullopt;
  return Semaphore{
      REF_VAL(NVC56F_SEM_EXECUTE_OPERATION, method.value),
      channel.pair(NVC56F_SEM_ADDR_HI, NVC56F_SEM_ADDR_LO),
      channel.pair(NVC56F_SEM_PAYLOAD_HI, NVC56F_SEM_PAYLOAD_LO),
      REF_VAL(NVC56F_SEM_EXECUTE_PAYLOAD_SIZE, method.value) == NVC56F_SEM_EXECUTE_PAYLOAD_SIZE_64BIT};
}

bool Executor::must_wait(const Method& method) {
  const std::optional<Semaphore> semaphore = semaphore_of(method, channel_);
  if (!semaphore) return false;
  const auto [operation, address, payload, is_wide] = *semaphore;
  return !(is_wide ? is_released<NvU64>(operation, address, payload)
                   : is_released<NvU32>(operation, address, payload));
}

void Executor::execute(const Method& method) {
  if (method.address < kFirstEngineRegister) {
    execute_on_channel(method);
  } else if (method.subchannel == NVA06F_SUBCHANNEL_COPY_ENGINE) {
    execute_on_copy_engine(method);
  } else {
    execute_on_compute_engine(method);
  }
}

void Executor::execute_on_channel(const Method& method) {
  channel_[method.address] = method.value;
  const std::optional<Semaphore> semaphore = semaphore_of(method, channel_);
  if (!semaphore || semaphore->operation != NVC56F_SEM_EXECUTE_OPERATION_RELEASE) return;
  if (semaphore->is_wide) {
    release<NvU64>(semaphore->address, semaphore->payload);
  } else {
    release<NvU32>(semaphore->address, semaphore->payload);
  }
}

void Executor::execute_on_copy_engine(const Method& method) {
  copy_[method.address] = method.value;
  if (method.address != NVC6B5_LAUNCH_DMA) return;
  if (REF_VAL(NVC6B5_LAUNCH_DMA_DATA_TRANSFER_TYPE, method.value) !=
      NVC6B5_LAUNCH_DMA_DATA_TRANSFER_TYPE_NONE)
    transfer(method.value);
  if (REF_VAL(NVC6B5_LAUNCH_DMA_SEMAPHORE_TYPE, method.value) != NVC6B5_LAUNCH_DMA_SEMAPHORE_TYPE_NONE)
    release(copy_.pair(NVC6B5_SET_SEMAPHORE_A, NVC6B5_SET_SEMAPHORE_B), copy_[NVC6B5_SET_SEMAPHORE_PAYLOAD]);
}

// Only one line is transferred, so a copy of a rectangle is not complete.
void Executor::transfer(NvU32 launch) {
  const NvU64 target = copy_.pair(NVC6B5_OFFSET_OUT_UPPER, NVC6B5_OFFSET_OUT_LOWER);
  const NvU32 length = copy_[NVC6B5_LINE_LENGTH_IN];
  if (REF_VAL(NVC6B5_LAUNCH_DMA_REMAP_ENABLE, launch) == NVC6B5_LAUNCH_DMA_REMAP_ENABLE_TRUE) {
    const NvU32 width =
        REF_VAL(NVC6B5_SET_REMAP_COMPONENTS_COMPONENT_SIZE, copy_[NVC6B5_SET_REMAP_COMPONENTS]) + 1;
    fill(target, copy_[NVC6B5_SET_REMAP_CONST_A], width, length);
  } else {
    copy_bytes(target, copy_.pair(NVC6B5_OFFSET_IN_UPPER, NVC6B5_OFFSET_IN_LOWER), length);
  }
}

// A descriptor that comes among the commands is stored at its address, and its last word launches it.
void Executor::load_descriptor(const Method& method) {
  const NvU32 upper = compute_[NVC6C0_SET_INLINE_QMD_ADDRESS_A];
  const NvU64 address =
      (NvU64{upper & ~kIsLongDescriptor} << 32 | compute_[NVC6C0_SET_INLINE_QMD_ADDRESS_B]) *
      kDescriptorAlignment;
  const NvU32 word = (method.address - NVC6C0_LOAD_INLINE_QMD_DATA(0)) / sizeof(NvU32);
  value_at<NvU32>(address)[word] = method.value;
  if (word + 1 == ((upper & kIsLongDescriptor) != 0 ? kWordsOfLongDescriptor : kWordsOfDescriptor))
    end_launch(address);
}

void Executor::execute_on_compute_engine(const Method& method) {
  compute_[method.address] = method.value;
  if (method.address == NVC6C0_LAUNCH_DMA) {
    inline_target_ = compute_.pair(NVC6C0_OFFSET_OUT_UPPER, NVC6C0_OFFSET_OUT);
    inline_bytes_left_ = compute_[NVC6C0_LINE_LENGTH_IN] * compute_[NVC6C0_LINE_COUNT];
  } else if (method.address == NVC6C0_LOAD_INLINE_DATA) {
    const NvU32 size = std::min<NvU32>(inline_bytes_left_, sizeof method.value);
    write_bytes(inline_target_, {reinterpret_cast<const char*>(&method.value), size});
    inline_target_ += size;
    inline_bytes_left_ -= size;
  } else if (method.address == NVC6C0_SEND_PCAS_A) {
    end_launch(method.value * kDescriptorAlignment);
  } else if (method.address >= NVC6C0_LOAD_INLINE_QMD_DATA(0) &&
             method.address < NVC6C0_LOAD_INLINE_QMD_DATA(kWordsOfLongDescriptor)) {
    load_descriptor(method);
  } else if (method.address == NVC6C0_SET_REPORT_SEMAPHORE_D &&
             REF_VAL(NVC6C0_SET_REPORT_SEMAPHORE_D_OPERATION, method.value) ==
                 NVC6C0_SET_REPORT_SEMAPHORE_D_OPERATION_RELEASE) {
    release(compute_.pair(NVC6C0_SET_REPORT_SEMAPHORE_A, NVC6C0_SET_REPORT_SEMAPHORE_B),
            compute_[NVC6C0_SET_REPORT_SEMAPHORE_C]);
  }
}

}  // namespace kernel_double
