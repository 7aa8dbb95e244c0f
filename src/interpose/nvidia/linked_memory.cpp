// libgpushim-memory.so, which `exec` and `run` preload as well under --memory. It serves programs that are
// linked against the driver. The main library cannot export these names, because a job without a limit must
// keep the driver's own functions.
//
// Each function goes on to what dlsym finds in the driver, and the main library's hook of dlsym makes that a
// counting one.
#include <dlfcn.h>

#include <atomic>

namespace {

// None of these functions has more than five parameters, and all of those are integers or pointers.
using Function = int (*)(long, long, long, long, long);

int forward(std::atomic<void*>& target, const char* name, long a, long b, long c, long d, long e) {
  const bool is_nvmls = name[0] == 'n';
  const int not_initialized = is_nvmls ? 1 : 3;
  if (target == nullptr) {
    void* driver = dlopen(is_nvmls ? "libnvidia-ml.so.1" : "libcuda.so.1", RTLD_LAZY);
    target = driver != nullptr ? dlsym(driver, name) : nullptr;
  }
  return target != nullptr ? reinterpret_cast<Function>(target.load())(a, b, c, d, e) : not_initialized;
}

}  // namespace

#define FORWARD(name)                                                                                  \
  extern "C" __attribute__((visibility("default"))) int name(long a, long b, long c, long d, long e) { \
    static constinit std::atomic<void*> target;                                                        \
    return forward(target, #name, a, b, c, d, e);                                                      \
  }

FORWARD(cuMemAlloc_v2)
FORWARD(cuMemAllocPitch_v2)
FORWARD(cuMemAllocManaged)
FORWARD(cuMemFree_v2)
FORWARD(cuMemAllocAsync)
FORWARD(cuMemAllocAsync_ptsz)
FORWARD(cuMemAllocFromPoolAsync)
FORWARD(cuMemAllocFromPoolAsync_ptsz)
FORWARD(cuMemFreeAsync)
FORWARD(cuMemFreeAsync_ptsz)
FORWARD(cuMemPoolCreate)
FORWARD(cuDeviceGetDefaultMemPool)
FORWARD(cuDeviceGetMemPool)
FORWARD(cuMemGetDefaultMemPool)
FORWARD(cuMemGetMemPool)
FORWARD(cuDeviceGraphMemTrim)
FORWARD(cuStreamSynchronize)
FORWARD(cuStreamSynchronize_ptsz)
FORWARD(cuEventSynchronize)
FORWARD(cuCtxSynchronize)
FORWARD(cuCtxSynchronize_v2)
FORWARD(cuMemPoolTrimTo)
FORWARD(cuMemPoolDestroy)
FORWARD(cuMemCreate)
FORWARD(cuMemRetainAllocationHandle)
FORWARD(cuMemRelease)
FORWARD(cuMemMap)
FORWARD(cuMemUnmap)
FORWARD(cuArrayCreate_v2)
FORWARD(cuArray3DCreate_v2)
FORWARD(cuArrayDestroy)
FORWARD(cuMipmappedArrayCreate)
FORWARD(cuMipmappedArrayDestroy)
FORWARD(cuMemGetInfo_v2)
FORWARD(cuDeviceTotalMem_v2)
FORWARD(nvmlDeviceGetMemoryInfo)
FORWARD(nvmlDeviceGetMemoryInfo_v2)
