#include "interpose/amd/allocations.h"

#include "base/loader.h"
#include "interpose/amd/start.h"
#include "interpose/host/definitions.h"
#include "interpose/host/gpu_use.h"
#include "interpose/host/real_dlsym.h"

namespace gpushim::amd {
namespace {

template <typename Call>
Status allocate(MemoryPool pool, Call call) {
  const int device = device_of_pool(pool);
  if (device < 0) return call();
  if (gpu_use::is_denied(device)) return kOutOfResources;
  const Status status = call();
  if (status == kSuccess) gpu_use::on_open(device);
  return status;
}

}  // namespace

Status allocate_in_pool(Status (*next)(MemoryPool, size_t, uint32_t, void**), MemoryPool pool, size_t size,
                        uint32_t flags, void** memory) {
  return allocate(pool, [&] { return next(pool, size, flags, memory); });
}

Status allocate_in_region(Status (*next)(MemoryPool, size_t, void**), MemoryPool region, size_t size,
                          void** memory) {
  return allocate(region, [&] { return next(region, size, memory); });
}

Status create_handle(Status (*next)(MemoryPool, size_t, int, uint64_t, uint64_t*), MemoryPool pool,
                     size_t size, int type, uint64_t flags, uint64_t* handle) {
  return allocate(pool, [&] { return next(pool, size, type, flags, handle); });
}

// ROCr sees nothing of this but a few frees, and HIP keeps buffers of its own.
int reset_device(int (*next)()) {
  const int error = next();
  if (error != 0 || gpu_use::watched_rank(0) == nullptr) return error;
  const QuietLookups quiet;
  int (*current_device)(int*) = nullptr;
  int number = -1;
  if (loader::resolve(library_at(reinterpret_cast<const void*>(next)), "hipGetDevice", current_device) &&
      current_device(&number) == 0)
    gpu_use::on_close(device_of_hips(number));
  return error;
}

}  // namespace gpushim::amd
