#include "node/nvidia/driver.h"

#include "base/loader.h"
#include "base/sys.h"
#include "known/vendors/nvidia.h"
#include "node/system/helper.h"

namespace gpushim {

bool Driver::resolve(void* library) {
  if (library == nullptr) return false;
  loader::resolve(library, "cuDeviceGetPCIBusId", device_bus_id);
  loader::resolve(library, "cuDevicePrimaryCtxGetState", context_state);
  loader::resolve(library, "cuLogsRegisterCallback", listen_to_log);
  // Only the second version gives a MIG instance's own UUID.
  return loader::resolve(library, "cuInit", init) &&
         loader::resolve(library, "cuDeviceGetCount", device_count) &&
         loader::resolve(library, "cuDeviceGet", device_get) &&
         (loader::resolve(library, "cuDeviceGetUuid_v2", device_uuid) ||
          loader::resolve(library, "cuDeviceGetUuid", device_uuid));
}

bool Driver::is_running() const {
  int count = 0;
  return device_count(&count) == CUDA_SUCCESS;
}

CUresult Driver::list_devices(List<ShownDevice>& devices) const {
  int count = 0;
  CUresult result = device_count(&count);
  for (int ordinal = 0; result == CUDA_SUCCESS && ordinal < count; ++ordinal) {
    CUdevice device = 0;
    CUuuid uuid{};
    result = device_get(&device, ordinal);
    if (result == CUDA_SUCCESS) result = device_uuid(&uuid, device);
    if (result != CUDA_SUCCESS) break;
    char bus_id[sizeof(BusId)] = {};
    if (device_bus_id != nullptr) device_bus_id(bus_id, sizeof bus_id - 1, device);
    devices.push({uuid_from_bytes(uuid.bytes), lower_case<16>(bus_id)});
  }
  return result;
}

// The helper is the library itself, run by the loader, so there is nothing else to install or find.
Span<DriversGpu> ask_driver_for_gpus(Arena& arena, string_view library, const Environment& environment,
                                     const VisibleList& list, bool as_mps_client) {
  if (library.empty()) return {};
  List<Change> changes(arena);
  changes.push({nvidia::kVisibleDevices, list.text});
  changes.push({nvidia::kDeviceOrder, list.pci_order ? Value(nvidia::kPciOrder) : Value()});
  changes.push({"CUDA_INJECTION64_PATH", {}});
  if (!as_mps_client) changes.push({nvidia::kMpsDirectory, "/nonexistent"});
  const char* const arguments[] = {kDynamicLoader, library.data(), nullptr};
  List<DriversGpu> gpus(arena);
  for (string_view lines = run_helper(arena, arguments, environment, changes); !lines.empty();)
    gpus.push({Uuid(take_until(lines, ' ')), parse_number(take_until(lines, '\n')).value_or(0)});
  return gpus;
}

Span<Uuid> ask_driver_order(Arena& arena, const Environment& environment, const VisibleList& list,
                            bool as_mps_client) {
  List<Uuid> uuids(arena);
  for (const DriversGpu& gpu :
       ask_driver_for_gpus(arena, loader::own_library(arena), environment, list, as_mps_client))
    uuids.push(gpu.uuid);
  return uuids;
}

int print_driver_order() {
  sys::Scratch arena;
  Driver driver;
  List<ShownDevice> devices(arena);
  void* library = loader::open(kDriverLibrary);
  if (!driver.resolve(library) || driver.init(0) != CUDA_SUCCESS ||
      driver.list_devices(devices) != CUDA_SUCCESS) {
    return 1;
  }
  TextBuilder lines(arena);
  decltype(&cuDeviceTotalMem) total_memory = nullptr;
  loader::resolve(library, "cuDeviceTotalMem_v2", total_memory);
  for (int ordinal = 0; ordinal < count_of(devices); ++ordinal) {
    CUdevice device = 0;
    size_t memory = 0;
    if (total_memory != nullptr && driver.device_get(&device, ordinal) == CUDA_SUCCESS)
      total_memory(&memory, device);
    lines << devices[ordinal].uuid << ' ' << memory << '\n';
  }
  return sys::write(1, lines) < 0 ? 1 : 0;
}

}  // namespace gpushim
