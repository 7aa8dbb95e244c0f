#include "commands/common/driver_report.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>

#include "base/loader.h"
#include "known/vendors/amd.h"
#include "node/nvidia/driver.h"

namespace gpushim::cli {
namespace {

template <typename Function, typename... Arguments>
bool call(void* library, const char* name, Arguments... arguments) {
  Function function = nullptr;
  return loader::resolve(library, name, function) && function(arguments...) == CUDA_SUCCESS;
}

std::string path_of(void* library) {
  const link_map* map = nullptr;
  return dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
}

DriverDevice describe_device(void* library, const Driver& driver, int ordinal) {
  CUdevice device = 0;
  CUuuid uuid{};
  char name[256] = {};
  char bus_id[32] = {};
  driver.device_get(&device, ordinal);
  driver.device_uuid(&uuid, device);
  call<decltype(&cuDeviceGetName)>(library, "cuDeviceGetName", name, int{sizeof name}, device);
  call<decltype(&cuDeviceGetPCIBusId)>(library, "cuDeviceGetPCIBusId", bus_id, int{sizeof bus_id}, device);
  std::transform(std::begin(bus_id), std::end(bus_id), bus_id, to_lower);
  return {name, (has_part(name, " MIG") ? "MIG-" : "GPU-") + std::string(uuid_from_bytes(uuid.bytes)),
          bus_id};
}

// The simulator has no HIP, and the machine's own would not know the simulated GPUs.
void* open_hip() {
  for (const char* name : {"libamdhip64.so", "/opt/rocm/lib/libamdhip64.so", "libamdhip64.so.7",
                           "libamdhip64.so.6", "libamdhip64.so.5"}) {
    if (void* library = is_simulated() ? nullptr : loader::open(name)) return library;
  }
  return nullptr;
}

DriverReport ask_hip() {
  DriverReport report;
  void* library = open_hip();
  int (*count_devices)(int*) = nullptr;
  if (library == nullptr || !loader::resolve(library, "hipGetDeviceCount", count_devices)) {
    report.load_error =
        is_simulated() ? "the simulator has none" : "libamdhip64.so is not on the loader's path";
    return report;
  }
  report.library = path_of(library);
  int count = 0;
  report.init_result = count_devices(&count);
  for (int device = 0; report.init_result == 0 && device < count; ++device) {
    char name[256] = {};
    char bus_id[32] = {};
    char id[17] = {};  // HIP's UUID is the hex digits themselves
    call<int (*)(char*, int, int)>(library, "hipDeviceGetName", name, int{sizeof name}, device);
    call<int (*)(char*, int, int)>(library, "hipDeviceGetPCIBusId", bus_id, int{sizeof bus_id}, device);
    call<int (*)(char*, int)>(library, "hipDeviceGetUuid", id, device);
    report.devices.push_back({name, std::string("GPU-") + id, bus_id});
  }
  return report;
}

}  // namespace

DriverReport ask_driver(const Vendor& vendor) {
  if (&vendor == &amd::kVendor) return ask_hip();
  DriverReport report;
  void* library = loader::open(kDriverLibrary);
  Driver driver;
  if (!driver.resolve(library)) {
    const char* error = dlerror();
    report.load_error = error != nullptr ? error : "it is no CUDA driver";
    return report;
  }
  report.library = path_of(library);
  call<decltype(&cuDriverGetVersion)>(library, "cuDriverGetVersion", &report.cuda_version);

  const CUresult result = driver.init(0);
  report.init_result = result;
  const char* name = nullptr;
  if (call<decltype(&cuGetErrorName)>(library, "cuGetErrorName", result, &name) && name != nullptr)
    report.init_error = name;
  int count = 0;
  if (result == CUDA_SUCCESS) driver.device_count(&count);
  for (int ordinal = 0; ordinal < count; ++ordinal)
    report.devices.push_back(describe_device(library, driver, ordinal));
  return report;
}

std::string describe_cuda_version(int version) {
  return std::to_string(version / 1000) + '.' + std::to_string(version % 1000 / 10);
}

}  // namespace gpushim::cli
