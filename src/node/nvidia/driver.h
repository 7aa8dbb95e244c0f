// The few CUDA driver calls that gpushim makes itself.
#pragma once

#include <cuda.h>

#include "model/driver_answer.h"
#include "model/visible_list.h"

namespace gpushim {

constexpr const char* kDriverLibrary = "libcuda.so.1";

struct Driver {
  decltype(&cuInit) init = nullptr;
  decltype(&cuDeviceGetCount) device_count = nullptr;
  decltype(&cuDeviceGet) device_get = nullptr;
  CUresult (*device_uuid)(CUuuid*, CUdevice) = nullptr;
  // These may be missing.
  decltype(&cuDeviceGetPCIBusId) device_bus_id = nullptr;
  decltype(&cuDevicePrimaryCtxGetState) context_state = nullptr;

  // cuLogsRegisterCallback, which older headers lack.
  using LogListener = void (*)(void* data, int level, char* message, size_t length);
  CUresult (*listen_to_log)(LogListener, void* data, void** handle) = nullptr;

  bool resolve(void* library);
  bool is_running() const;
  // The devices that a running driver shows, in its order.
  CUresult list_devices(List<ShownDevice>& devices) const;
};

struct DriversGpu {
  Uuid uuid;
  uint64_t memory;
};

// The GPUs that the driver shows for `list`, in its order; none if it does not answer. It is asked in a
// helper process, because cuInit in this one would fix its list of devices for good, and spoil CUDA for its
// forked children.
Span<Uuid> ask_driver_order(Arena& arena, const Environment& environment, const VisibleList& list,
                            bool as_mps_client = true);
// The same with their sizes, and without the dynamic loader. `library` is gpushim's own.
Span<DriversGpu> ask_driver_for_gpus(Arena& arena, string_view library, const Environment& environment,
                                     const VisibleList& list, bool as_mps_client);
// The helper's side: writes the driver's UUIDs and sizes to standard output. Returns an exit status.
int print_driver_order();

}  // namespace gpushim
