#include "interpose/nvidia/memory_queries.h"

#include <atomic>

#include "base/loader.h"
#include "interpose/host/memory_limit.h"
#include "interpose/memory/accounts.h"

namespace gpushim::memory_queries {
namespace {

struct Calls {
  decltype(&cuCtxGetCurrent) current_context;
  CUresult (*device_of_context)(CUdevice*);
  decltype(&cuCtxPushCurrent) push_context;
  decltype(&cuCtxPopCurrent) pop_context;
  CUresult (*context_of_stream)(CUstream, CUcontext*);
  decltype(&cuStreamIsCapturing) capture_status;
  decltype(&cuThreadExchangeStreamCaptureMode) exchange_capture_mode;
  decltype(&cuStreamSynchronize) await_stream;
  decltype(&cuMemFree) free;
  decltype(&cuMemFreeAsync) free_in_stream;
  decltype(&cuDeviceGetMemPool) pool_of_device;
  decltype(&cuMemPoolGetAttribute) pool_attribute;
  decltype(&cuMemPoolTrimTo) trim_pool;
  decltype(&cuDeviceGetGraphMemAttribute) graph_attribute;
  decltype(&cuDeviceGraphMemTrim) trim_graphs;
  decltype(&cuArray3DCreate) create_array;
  decltype(&cuArrayGetMemoryRequirements) array_needs;
  decltype(&cuArrayDestroy) destroy_array;
  decltype(&cuMipmappedArrayCreate) create_mipmaps;
  decltype(&cuMipmappedArrayGetMemoryRequirements) mipmaps_need;
  decltype(&cuMipmappedArrayDestroy) destroy_mipmaps;
};
Calls calls;
std::atomic<bool> has_calls;

// Old drivers lack some functions.
template <typename Function, typename... Arguments>
bool succeeds(Function* function, Arguments... arguments) {
  return function != nullptr && function(arguments...) == CUDA_SUCCESS;
}

// While any thread captures a graph, the driver forbids many calls, and fails that capture if one is made. A
// thread in the relaxed mode may make them.
class BesideCaptures {
 public:
  BesideCaptures() : is_relaxed_(succeeds(calls.exchange_capture_mode, &mode_)) {}
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;
  ~BesideCaptures() {
    if (is_relaxed_) calls.exchange_capture_mode(&mode_);
  }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool is_relaxed_;
};

CUmemoryPool pool_with(uint64_t handle) {
  return reinterpret_cast<CUmemoryPool>(handle);  // NOLINT(performance-no-int-to-ptr)
}

std::optional<uint64_t> size_of_pool(uint64_t handle) {
  const BesideCaptures relaxed;
  cuuint64_t size = 0;
  if (!succeeds(calls.pool_attribute, pool_with(handle), CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &size))
    return {};
  return size;
}

void trim_pool(uint64_t handle) {
  const BesideCaptures relaxed;
  succeeds(calls.trim_pool, pool_with(handle), 0);
}

// The handle of the graphs' pool is their device. One whose contexts are closed is left in peace.
std::optional<uint64_t> size_of_graphs(uint64_t handle) {
  const auto device = static_cast<CUdevice>(handle);
  if (!accounts::has_context(device)) return 0;
  const BesideCaptures relaxed;
  cuuint64_t size = 0;
  if (!succeeds(calls.graph_attribute, device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &size)) return {};
  return size;
}

void trim_graphs(uint64_t handle) {
  if (size_of_graphs(handle).value_or(0) == 0) return;
  const BesideCaptures relaxed;
  succeeds(calls.trim_graphs, static_cast<CUdevice>(handle));
}

constexpr pools::Kind kStreamOrdered{size_of_pool, trim_pool};
constexpr pools::Kind kGraphs{size_of_graphs, trim_graphs, true};

template <typename Array, typename Needs>
ArrayTwin measure(Array twin, Needs* ask_for_needs, int device) {
  CUDA_ARRAY_MEMORY_REQUIREMENTS needs{};
  succeeds(ask_for_needs, &needs, twin, device);
  return {key_of(twin), needs.size};
}

}  // namespace

const pools::Kind& stream_ordered() { return kStreamOrdered; }

void adopt_driver(void* library) {
  if (has_calls) return;
  loader::resolve(library, "cuCtxGetDevice", calls.device_of_context);
  loader::resolve(library, "cuCtxPushCurrent_v2", calls.push_context);
  loader::resolve(library, "cuCtxPopCurrent_v2", calls.pop_context);
  loader::resolve(library, "cuStreamGetCtx", calls.context_of_stream);
  loader::resolve(library, "cuStreamIsCapturing", calls.capture_status);
  loader::resolve(library, "cuThreadExchangeStreamCaptureMode", calls.exchange_capture_mode);
  loader::resolve(library, "cuStreamSynchronize", calls.await_stream);
  loader::resolve(library, "cuMemFree_v2", calls.free);
  loader::resolve(library, "cuMemFreeAsync", calls.free_in_stream);
  loader::resolve(library, "cuDeviceGetMemPool", calls.pool_of_device);
  loader::resolve(library, "cuMemPoolGetAttribute", calls.pool_attribute);
  loader::resolve(library, "cuMemPoolTrimTo", calls.trim_pool);
  loader::resolve(library, "cuDeviceGetGraphMemAttribute", calls.graph_attribute);
  loader::resolve(library, "cuDeviceGraphMemTrim", calls.trim_graphs);
  loader::resolve(library, "cuArray3DCreate_v2", calls.create_array);
  loader::resolve(library, "cuArrayGetMemoryRequirements", calls.array_needs);
  loader::resolve(library, "cuArrayDestroy", calls.destroy_array);
  loader::resolve(library, "cuMipmappedArrayCreate", calls.create_mipmaps);
  loader::resolve(library, "cuMipmappedArrayGetMemoryRequirements", calls.mipmaps_need);
  loader::resolve(library, "cuMipmappedArrayDestroy", calls.destroy_mipmaps);
  has_calls = loader::resolve(library, "cuCtxGetCurrent", calls.current_context);
}

Destination current_destination() {
  CUcontext context = nullptr;
  if (!succeeds(calls.current_context, &context) || context == nullptr) return {};
  CUdevice device = accounts::device_of_context(key_of(context));
  if (device >= 0) return {key_of(context), device};
  // The runtime reopens a primary context after a reset without any call that is hooked. A green context is
  // unknown too, and its memory is the primary one's.
  if (!succeeds(calls.device_of_context, &device) || memory_limit::of(device) == 0) return {};
  if (accounts::reserve_context(device, true) == true)
    accounts::settle_context(device, true, key_of(context));
  watch_graphs(device);
  return {accounts::primary_context(device), device};
}

int device_of_stream(CUstream stream) {
  CUcontext context = nullptr;
  if (!succeeds(calls.context_of_stream, stream, &context)) return -1;
  if (const int known = accounts::device_of_context(key_of(context)); known >= 0) return known;
  if (!succeeds(calls.push_context, context)) return -1;
  const int device = current_destination().device;
  calls.pop_context(&context);
  return device;
}

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return succeeds(calls.capture_status, stream, &status) && status != CU_STREAM_CAPTURE_STATUS_NONE;
}

pools::MemoryPool* current_pool(int device) {
  CUmemoryPool pool = nullptr;
  if (device < 0 || !succeeds(calls.pool_of_device, &pool, device)) return nullptr;
  return pools::add(kStreamOrdered, key_of(pool), device);
}

void watch_graphs(int device) { pools::add(kGraphs, device, device); }

void free_again(CUdeviceptr address) { succeeds(calls.free, address); }

// A pool returns memory only once the program has waited for its free.
void free_again(CUdeviceptr address, CUstream stream) {
  const BesideCaptures relaxed;
  if (succeeds(calls.free_in_stream, address, stream)) succeeds(calls.await_stream, stream);
}

ArrayTwin make_twin(CUDA_ARRAY3D_DESCRIPTOR shape, int device) {
  const BesideCaptures relaxed;
  shape.Flags |= CUDA_ARRAY3D_DEFERRED_MAPPING;
  CUarray twin = nullptr;
  return succeeds(calls.create_array, &twin, &shape) ? measure(twin, calls.array_needs, device) : ArrayTwin();
}

ArrayTwin make_twin(CUDA_ARRAY3D_DESCRIPTOR shape, int device, unsigned levels) {
  const BesideCaptures relaxed;
  shape.Flags |= CUDA_ARRAY3D_DEFERRED_MAPPING;
  CUmipmappedArray twin = nullptr;
  return succeeds(calls.create_mipmaps, &twin, &shape, levels) ? measure(twin, calls.mipmaps_need, device)
                                                               : ArrayTwin();
}

void destroy_twin(CUarray twin) {
  const BesideCaptures relaxed;
  if (twin != nullptr) succeeds(calls.destroy_array, twin);
}

void destroy_twin(CUmipmappedArray twin) {
  const BesideCaptures relaxed;
  if (twin != nullptr) succeeds(calls.destroy_mipmaps, twin);
}

}  // namespace gpushim::memory_queries
