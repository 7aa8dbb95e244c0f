// Under --memory, NVML reports a job's GPUs as being of the size of its limit, since programs plan by that.
// Nothing else of NVML is hooked.
#include "interpose/nvidia/hooks.h"

#include <dlfcn.h>
#include <nvml.h>

#include <atomic>

#include "base/loader.h"
#include "interpose/host/memory_limit.h"
#include "interpose/host/real_dlsym.h"
#include "node/nvidia/nvml.h"

namespace gpushim {
namespace {

std::atomic<decltype(&nvmlDeviceGetUUID)> uuid_of_handle;

template <typename Memory>
struct MemoryQuery {
  static inline constinit std::atomic<nvmlReturn_t (*)(nvmlDevice_t, Memory*)> target;

  static nvmlReturn_t ask(nvmlDevice_t device, Memory* memory) {
    const nvmlReturn_t result = target.load()(device, memory);
    char name[NVML_DEVICE_UUID_V2_BUFFER_SIZE] = {};
    if (result != NVML_SUCCESS || uuid_of_handle.load()(device, name, sizeof name) != NVML_SUCCESS)
      return result;
    const std::optional<memory_limit::Room> room = memory_limit::room_on(uuid_of_nvml(name));
    if (!room || room->limit >= memory->total) return result;
    memory->total = room->limit;
    memory->free = std::min<uint64_t>(memory->free, room->left);
    memory->used = memory->total - memory->free;
    if constexpr (requires { memory->reserved; }) memory->reserved = 0;
    return result;
  }

  static void* wrap(void* function, void* library) {
    decltype(&nvmlDeviceGetUUID) uuid = nullptr;
    if (!loader::resolve(library, "nvmlDeviceGetUUID", uuid)) return function;
    uuid_of_handle = uuid;
    target = reinterpret_cast<nvmlReturn_t (*)(nvmlDevice_t, Memory*)>(function);
    return reinterpret_cast<void*>(ask);
  }
};

}  // namespace

bool is_in_nvml(const void* address) { return has_prefix(library_name(address), "libnvidia-ml.so"); }

Wrap nvml_hook_named(string_view name) {
  const Wrap wrap = name == "nvmlDeviceGetMemoryInfo"      ? MemoryQuery<nvmlMemory_t>::wrap
                    : name == "nvmlDeviceGetMemoryInfo_v2" ? MemoryQuery<nvmlMemory_v2_t>::wrap
                                                           : nullptr;
  // gpushim's own commands export this name, and need the truth.
  return wrap != nullptr && loader::symbol(RTLD_DEFAULT, "gpushim_is_command") == nullptr &&
                 memory_limit::is_set()
             ? wrap
             : nullptr;
}

}  // namespace gpushim
