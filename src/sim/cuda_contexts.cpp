// The simulated driver's contexts: a primary one for each device, those that a program creates, and each
// thread's stack of them. Opening one adds a line to the node's `contexts` file.
#include <algorithm>
#include <array>
#include <list>
#include <mutex>

#include "sim/cuda_driver.h"

// cuda.h declares this only from CUDA 12.5 on.
struct CUctxCreateParams_st;

// What a CUcontext points to.
struct CUctx_st {
  CUdevice device = 0;
  bool is_primary = false;
  unsigned flags = 0;
  int users = 0;  // the context is open while it has any
};

namespace {

struct Contexts {
  std::mutex mutex;
  std::list<CUctx_st> all;  // closed ones stay, since they may still be on a thread's stack

  CUctx_st& primary(CUdevice device) {
    for (CUctx_st& context : all) {
      if (context.is_primary && context.device == device) return context;
    }
    return all.emplace_back(CUctx_st{.device = device, .is_primary = true});
  }

  bool has(const CUctx_st* handle) const {
    return std::any_of(all.begin(), all.end(), [&](const CUctx_st& context) { return &context == handle; });
  }
};

// It has no destructor, because programs call the driver from destructors that would run later.
class Stack {
 public:
  CUcontext top() const { return depth_ > 0 ? contexts_[depth_ - 1] : nullptr; }
  bool is_full() const { return depth_ == contexts_.size(); }
  void push(CUcontext context) { contexts_[depth_++] = context; }
  void pop() {
    if (depth_ > 0) --depth_;
  }

 private:
  std::array<CUcontext, 64> contexts_{};
  size_t depth_ = 0;
};

thread_local Stack stack;

template <typename Action>
CUresult with_contexts(Action action) {
  if (const CUresult error = sim::check_running()) return error;
  auto& contexts = sim::only<Contexts>();
  const std::lock_guard lock(contexts.mutex);
  return action(contexts);
}

template <typename Action>
CUresult with_primary(CUdevice device, Action action) {
  if (const CUresult error = sim::check_device(device)) return error;
  return with_contexts([&](Contexts& contexts) { return action(contexts.primary(device)); });
}

void add_user(CUctx_st& context) {
  if (context.users++ == 0) sim::log_context(sim::visible_devices()[context.device].uuid());
}

CUresult create(CUcontext* handle, unsigned flags, CUdevice device) {
  if (const CUresult error = sim::check_device(device)) return error;
  if (handle == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (stack.is_full()) return CUDA_ERROR_OUT_OF_MEMORY;
  return with_contexts([&](Contexts& contexts) {
    *handle = &contexts.all.emplace_back(CUctx_st{.device = device, .flags = flags});
    add_user(**handle);
    stack.push(*handle);
    return CUDA_SUCCESS;
  });
}

// A null `handle` means this thread's context.
CUresult find_device(CUdevice* device, CUcontext handle) {
  return with_contexts([&](const Contexts& contexts) {
    const CUctx_st* context = handle != nullptr ? handle : stack.top();
    if (device == nullptr) return CUDA_ERROR_INVALID_VALUE;
    if (!contexts.has(context)) return CUDA_ERROR_INVALID_CONTEXT;
    if (context->users == 0) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    *device = context->device;
    return CUDA_SUCCESS;
  });
}

CUresult check_open(CUcontext handle) {
  CUdevice ignored = 0;
  return find_device(&ignored, handle);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return with_primary(device, [&](CUctx_st& context) {
    if (handle == nullptr) return CUDA_ERROR_INVALID_VALUE;
    add_user(context);
    *handle = &context;
    return CUDA_SUCCESS;
  });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return with_primary(device, [](CUctx_st& context) {
    if (context.users == 0) return CUDA_ERROR_INVALID_CONTEXT;
    --context.users;
    return CUDA_SUCCESS;
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return with_primary(device, [&](const CUctx_st& context) {
    if (flags == nullptr || active == nullptr) return CUDA_ERROR_INVALID_VALUE;
    *flags = context.flags;
    *active = context.users > 0 ? 1 : 0;
    return CUDA_SUCCESS;
  });
}

CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags) {
  return with_primary(device, [&](CUctx_st& context) {
    context.flags = flags;
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxCreate_v2(CUcontext* handle, unsigned flags, CUdevice device) {
  return create(handle, flags, device);
}

// The later versions' parameters limit what a context may run, and this one runs nothing.
CUresult cuCtxCreate_v3(CUcontext* handle, CUexecAffinityParam* /*affinities*/, int /*count*/, unsigned flags,
                        CUdevice device) {
  return create(handle, flags, device);
}

#ifndef SIM_CUDA_11
CUresult cuCtxCreate_v4(CUcontext* handle, CUctxCreateParams_st* /*parameters*/, unsigned flags,
                        CUdevice device) {
  return create(handle, flags, device);
}
#endif

CUresult cuCtxDestroy_v2(CUcontext handle) {
  return with_contexts([&](const Contexts& contexts) {
    if (handle == nullptr) return CUDA_ERROR_INVALID_VALUE;
    if (!contexts.has(handle) || handle->is_primary || handle->users == 0) return CUDA_ERROR_INVALID_CONTEXT;
    handle->users = 0;
    if (stack.top() == handle) stack.pop();
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  if (const CUresult error = sim::check_running()) return error;
  if (handle == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *handle = stack.top();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return with_contexts([&](const Contexts& contexts) {
    if (handle != nullptr && !contexts.has(handle)) return CUDA_ERROR_INVALID_CONTEXT;
    stack.pop();
    if (handle != nullptr) stack.push(handle);
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxPushCurrent_v2(CUcontext handle) {
  return with_contexts([&](const Contexts& contexts) {
    if (!contexts.has(handle)) return CUDA_ERROR_INVALID_CONTEXT;
    if (stack.is_full()) return CUDA_ERROR_OUT_OF_MEMORY;
    stack.push(handle);
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxPopCurrent_v2(CUcontext* handle) {
  if (const CUresult error = sim::check_running()) return error;
  if (stack.top() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (handle != nullptr) *handle = stack.top();
  stack.pop();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) { return find_device(device, nullptr); }

// No work is ever queued, so there is nothing to wait for.
CUresult cuCtxSynchronize() { return check_open(nullptr); }

#ifndef SIM_CUDA_11
CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext handle) { return find_device(device, handle); }
CUresult cuCtxSynchronize_v2(CUcontext handle) { return check_open(handle); }
#endif

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
}
#pragma GCC visibility pop

std::vector<sim::Export> sim::context_exports() {
  return {
      {"cuDevicePrimaryCtxRetain", 7000, cuDevicePrimaryCtxRetain},
      {"cuDevicePrimaryCtxRelease", 11000, cuDevicePrimaryCtxRelease_v2},
      {"cuDevicePrimaryCtxGetState", 7000, cuDevicePrimaryCtxGetState},
      {"cuDevicePrimaryCtxSetFlags", 11000, cuDevicePrimaryCtxSetFlags_v2},
#ifndef SIM_CUDA_11
      {"cuCtxCreate", 12050, cuCtxCreate_v4},
      {"cuCtxGetDevice", 13000, cuCtxGetDevice_v2},
      {"cuCtxSynchronize", 13000, cuCtxSynchronize_v2},
#endif
      {"cuCtxCreate", 11040, cuCtxCreate_v3},
      {"cuCtxCreate", 3020, cuCtxCreate_v2},
      {"cuCtxDestroy", 4000, cuCtxDestroy_v2},
      {"cuCtxGetCurrent", 4000, cuCtxGetCurrent},
      {"cuCtxSetCurrent", 4000, cuCtxSetCurrent},
      {"cuCtxPushCurrent", 4000, cuCtxPushCurrent_v2},
      {"cuCtxPopCurrent", 4000, cuCtxPopCurrent_v2},
      {"cuCtxGetDevice", 2000, cuCtxGetDevice},
      {"cuCtxSynchronize", 2000, cuCtxSynchronize},
  };
}
