// The driver's calls that allocate, free and report device memory. They are hooked only under --memory.
#include "interpose/nvidia/hooks.h"

#include <atomic>

#include "interpose/host/memory_limit.h"
#include "interpose/nvidia/contexts.h"

namespace gpushim {
namespace {

using memory_queries::key_of;
using memory_queries::stream_ordered;

// The driver takes memory in pages of this size. Allocations that are smaller share them.
constexpr uint64_t kGpuPage = 2 << 20;

// A product that overflows is more than any limit.
uint64_t times(uint64_t a, uint64_t b) {
  return __builtin_mul_overflow(a, std::max<uint64_t>(b, 1), &a) ? UINT64_MAX : a;
}

uint64_t round_up(uint64_t bytes, uint64_t unit) {
  return times(bytes / unit + (bytes % unit > 0 ? 1 : 0), unit);
}

// In a fork the driver fails every call, and the program should hear its own error.
template <typename Call>
CUresult refuse(Call call) {
  return memory_limit::is_in_fork() ? call() : CUDA_ERROR_OUT_OF_MEMORY;
}

// Makes the driver's call, which puts the allocation's key at `key`, if the budget has room.
template <typename Key, typename Call>
CUresult allocate(Charge charge, const Key* key, Call call) {
  if (!accounts::reserve(charge.device, charge.bytes)) return refuse(call);
  const CUresult result = call();
  if (result == CUDA_SUCCESS) charge.key = key_of(*key);
  accounts::settle(charge, result == CUDA_SUCCESS);
  return result;
}

template <typename Call>
CUresult allocate_in_context(CUdeviceptr* address, uint64_t bytes, Call call) {
  const auto [context, device] = memory_queries::current_destination();
  if (device < 0 || bytes == 0) return call();
  if (bytes >= kGpuPage) {
    return allocate(
        {.kind = Charged::address, .bytes = round_up(bytes, kGpuPage), .device = device, .owner = context},
        address, call);
  }
  const CUresult result = call();
  if (result != CUDA_SUCCESS || accounts::add_to_page(*address / kGpuPage, kGpuPage, device, context))
    return result;
  memory_queries::free_again(std::exchange(*address, 0));
  return CUDA_ERROR_OUT_OF_MEMORY;
}

// What is only captured takes no memory until its graph is launched. Every device has the same limit.
template <typename Call>
CUresult capture_allocation(uint64_t bytes, Call call) {
  if (memory_limit::of(0) == 0 || bytes <= memory_limit::of(0)) return call();
  memory_limit::report_refusal(0, bytes);
  return CUDA_ERROR_OUT_OF_MEMORY;
}

template <typename Call>
CUresult allocate_in_pool(pools::MemoryPool* pool, CUdeviceptr* address, uint64_t bytes, CUstream stream,
                          Call call) {
  if (pool == nullptr || bytes == 0) return call();
  const int device = pools::device_of(*pool);
  if (const std::optional<uint64_t> reserved = pools::reserve(*pool, bytes)) {
    const CUresult result = call();
    const bool fits = pools::settle(*pool, *reserved, result == CUDA_SUCCESS ? bytes : 0);
    if (result != CUDA_SUCCESS) return result;
    if (!fits) memory_queries::free_again(std::exchange(*address, 0), stream);
    accounts::settle(
        {.kind = Charged::address, .key = *address, .bytes = bytes, .device = device, .pool = pool}, fits);
    if (fits) return result;
    pools::trim();
  }
  memory_limit::report_refusal(device, bytes);
  return refuse(call);
}

// For a driver that makes no twin.
uint64_t bytes_without_padding(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  const CUarray_format format = shape.Format;
  const bool is_byte = format == CU_AD_FORMAT_UNSIGNED_INT8 || format == CU_AD_FORMAT_SIGNED_INT8;
  const bool is_word = format == CU_AD_FORMAT_UNSIGNED_INT32 || format == CU_AD_FORMAT_SIGNED_INT32 ||
                       format == CU_AD_FORMAT_FLOAT;
  const uint64_t elements = times(times(shape.Width, shape.Height), shape.Depth);
  return times(times(elements, shape.NumChannels), is_byte ? 1 : is_word ? 4 : 2);
}

template <typename Array>
void destroy_twin(uint64_t twin) {
  memory_queries::destroy_twin(reinterpret_cast<Array>(twin));  // NOLINT(performance-no-int-to-ptr)
}

template <typename Array, typename Call, typename... Levels>
CUresult allocate_array(Array* array, const CUDA_ARRAY3D_DESCRIPTOR& shape, Call call, Levels... levels) {
  const auto [context, device] = memory_queries::current_destination();
  if (device < 0 || (shape.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) != 0) return call();
  const memory_queries::ArrayTwin twin = memory_queries::make_twin(shape, device, levels...);
  const uint64_t size = std::max<uint64_t>(twin.bytes > 0 ? twin.bytes : bytes_without_padding(shape), 1);
  // An array has no address that would tell its page, so a small one pays its part of a page of its like.
  const uint64_t bytes = size > kGpuPage ? round_up(size, kGpuPage) : kGpuPage / (kGpuPage / size);
  const CUresult result = allocate(
      {.kind = Charged::array, .bytes = bytes, .device = device, .owner = context, .twin = twin.handle},
      array, call);
  if (result != CUDA_SUCCESS) destroy_twin<Array>(twin.handle);
  return result;
}

int device_at(const CUmemLocation& location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : -1;
}

// To the functions for per-thread streams, the null stream is the thread's own.
template <bool is_per_thread>
CUstream spelled_out(CUstream stream) {
  return is_per_thread && stream == nullptr ? CU_STREAM_PER_THREAD : stream;
}

// Each handler takes the driver's function, and then that function's arguments.

template <typename... Flags>
CUresult alloc(CUresult (*next)(CUdeviceptr*, size_t, Flags...), CUdeviceptr* address, size_t bytes,
               Flags... flags) {
  return allocate_in_context(address, bytes, [&] { return next(address, bytes, flags...); });
}

CUresult alloc_pitch(decltype(&cuMemAllocPitch) next, CUdeviceptr* address, size_t* pitch, size_t width,
                     size_t height, unsigned element) {
  constexpr uint64_t kRowAlignment = 512;
  return allocate_in_context(address, times(round_up(width, kRowAlignment), height),
                             [&] { return next(address, pitch, width, height, element); });
}

template <bool is_per_thread>
CUresult alloc_async(decltype(&cuMemAllocAsync) next, CUdeviceptr* address, size_t bytes, CUstream stream) {
  CUstream meant = spelled_out<is_per_thread>(stream);
  const auto call = [&] { return next(address, bytes, stream); };
  if (memory_queries::is_capturing(meant)) return capture_allocation(bytes, call);
  return allocate_in_pool(memory_queries::current_pool(memory_queries::device_of_stream(meant)), address,
                          bytes, meant, call);
}

template <bool is_per_thread>
CUresult alloc_from_pool(decltype(&cuMemAllocFromPoolAsync) next, CUdeviceptr* address, size_t bytes,
                         CUmemoryPool handle, CUstream stream) {
  CUstream meant = spelled_out<is_per_thread>(stream);
  const auto call = [&] { return next(address, bytes, handle, stream); };
  pools::MemoryPool* pool = pools::find(stream_ordered(), key_of(handle));
  if (pool != nullptr && memory_queries::is_capturing(meant)) return capture_allocation(bytes, call);
  return allocate_in_pool(pool, address, bytes, meant, call);
}

template <typename... Stream>
CUresult free_address(CUresult (*next)(CUdeviceptr, Stream...), CUdeviceptr address, Stream... stream) {
  std::optional<Charge> charge = accounts::take_out(Charged::page, address / kGpuPage);
  if (!charge) charge = accounts::take_out(Charged::address, address);
  const CUresult result = next(address, stream...);
  if (charge) accounts::finish_freeing(*charge, result == CUDA_SUCCESS);
  // A free that is not in a stream takes effect at once.
  if (sizeof...(Stream) == 0 && charge && charge->kind == Charged::address && result == CUDA_SUCCESS)
    pools::review_after_wait(charge->device);
  return result;
}

CUresult create_array(decltype(&cuArrayCreate) next, CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
  if (shape == nullptr) return next(array, shape);
  return allocate_array(array, {shape->Width, shape->Height, 0, shape->Format, shape->NumChannels, 0},
                        [&] { return next(array, shape); });
}

template <typename Array, typename... Levels>
CUresult create_3d_array(CUresult (*next)(Array*, const CUDA_ARRAY3D_DESCRIPTOR*, Levels...), Array* array,
                         const CUDA_ARRAY3D_DESCRIPTOR* shape, Levels... levels) {
  const auto call = [&] { return next(array, shape, levels...); };
  return shape != nullptr ? allocate_array(array, *shape, call, levels...) : call();
}

template <typename Array>
CUresult destroy_array(CUresult (*next)(Array), Array array) {
  const std::optional<Charge> charge = accounts::take_out(Charged::array, key_of(array));
  const CUresult result = next(array);
  if (!charge) return result;
  accounts::finish_freeing(*charge, result == CUDA_SUCCESS);
  if (result == CUDA_SUCCESS) destroy_twin<Array>(charge->twin);
  return result;
}

CUresult create_block(decltype(&cuMemCreate) next, CUmemGenericAllocationHandle* block, size_t bytes,
                      const CUmemAllocationProp* properties, unsigned long long flags) {
  const auto call = [&] { return next(block, bytes, properties, flags); };
  const int device = properties != nullptr ? device_at(properties->location) : -1;
  if (memory_limit::of(device) == 0) return call();
  if (!accounts::reserve(device, bytes)) return refuse(call);
  const CUresult result = call();
  if (result == CUDA_SUCCESS) {
    accounts::add_block(*block, device, bytes);
  } else {
    memory_limit::give_back(device, bytes);
  }
  return result;
}

CUresult retain_block(decltype(&cuMemRetainAllocationHandle) next, CUmemGenericAllocationHandle* block,
                      void* address) {
  const CUresult result = next(block, address);
  if (result == CUDA_SUCCESS) accounts::add_handle(*block, key_of(address));
  return result;
}

CUresult release_block(decltype(&cuMemRelease) next, CUmemGenericAllocationHandle block) {
  const std::optional<Charge> charge = accounts::take_out(Charged::handle, block);
  const CUresult result = next(block);
  if (charge) accounts::finish_freeing(*charge, result == CUDA_SUCCESS);
  return result;
}

CUresult map(decltype(&cuMemMap) next, CUdeviceptr address, size_t bytes, size_t offset,
             CUmemGenericAllocationHandle block, unsigned long long flags) {
  const CUresult result = next(address, bytes, offset, block, flags);
  if (result == CUDA_SUCCESS) accounts::add_mapping(address, bytes, block);
  return result;
}

CUresult unmap(decltype(&cuMemUnmap) next, CUdeviceptr address, size_t bytes) {
  const CUresult result = next(address, bytes);
  if (result == CUDA_SUCCESS) accounts::remove_mappings(address, bytes);
  return result;
}

// A pool does not say where its memory is, so that is noted wherever a program gets hold of one.
CUresult note_pool(CUresult result, const CUmemoryPool* pool, int device) {
  if (result == CUDA_SUCCESS) pools::add(stream_ordered(), key_of(*pool), device);
  return result;
}

CUresult create_pool(decltype(&cuMemPoolCreate) next, CUmemoryPool* pool, const CUmemPoolProps* properties) {
  return note_pool(next(pool, properties), pool,
                   properties != nullptr ? device_at(properties->location) : -1);
}

CUresult pool_of_device(decltype(&cuDeviceGetMemPool) next, CUmemoryPool* pool, CUdevice device) {
  return note_pool(next(pool, device), pool, device);
}

CUresult pool_at(CUresult (*next)(CUmemoryPool*, CUmemLocation*, CUmemAllocationType), CUmemoryPool* pool,
                 CUmemLocation* location, CUmemAllocationType type) {
  return note_pool(next(pool, location, type), pool, location != nullptr ? device_at(*location) : -1);
}

CUresult destroy_pool(decltype(&cuMemPoolDestroy) next, CUmemoryPool handle) {
  pools::MemoryPool* pool = pools::find(stream_ordered(), key_of(handle));
  if (pool != nullptr) pools::begin_destroying(*pool);
  const CUresult result = next(handle);
  if (pool != nullptr) pools::end_destroying(*pool, result == CUDA_SUCCESS);
  return result;
}

// Pools return memory when they are trimmed, and when the program waits for the device. The job's other
// processes need to know, although this one may never allocate again.
template <typename Awaited>
CUresult await(CUresult (*next)(Awaited), Awaited awaited) {
  const CUresult result = next(awaited);
  if (result == CUDA_SUCCESS) pools::review_after_wait(memory_queries::current_destination().device);
  return result;
}

template <typename... Arguments>
CUresult then_review(CUresult (*next)(Arguments...), Arguments... arguments) {
  const CUresult result = next(arguments...);
  pools::review();
  return result;
}

CUresult get_info(decltype(&cuMemGetInfo) next, size_t* free, size_t* total) {
  const CUresult result = next(free, total);
  const int device = result == CUDA_SUCCESS ? memory_queries::current_destination().device : -1;
  if (device < 0) return result;
  pools::review();
  if (free != nullptr) *free = std::min<uint64_t>(*free, memory_limit::left(device));
  if (total != nullptr) *total = std::min<uint64_t>(*total, memory_limit::of(device));
  return result;
}

CUresult total_memory(decltype(&cuDeviceTotalMem) next, size_t* total, CUdevice device) {
  const CUresult result = next(total, device);
  if (result == CUDA_SUCCESS && memory_limit::of(device) > 0)
    *total = std::min<uint64_t>(*total, memory_limit::of(device));
  return result;
}

// One name has several functions in the driver, for its versions and for per-thread streams. So a handler has
// several entry points, each of which goes on to one of them.
template <auto handler>
struct Wrapped;

template <typename... Arguments, CUresult (*handler)(CUresult (*)(Arguments...), Arguments...)>
struct Wrapped<handler> {
  static inline constinit std::atomic<void*> targets[4];

  template <int number>
  static CUresult enter(Arguments... arguments) {
    return handler(reinterpret_cast<CUresult (*)(Arguments...)>(targets[number].load()), arguments...);
  }

  template <int number = 0>
  static void* wrap(void* function, void* library) {
    if constexpr (number < std::size(targets)) {
      memory_queries::adopt_driver(library);
      void* earlier = nullptr;
      const bool is_its = targets[number].compare_exchange_strong(earlier, function) || earlier == function;
      return is_its ? reinterpret_cast<void*>(enter<number>) : wrap<number + 1>(function, library);
    }
    return function;
  }
};

template <auto handler>
constexpr Wrap kWrap = Wrapped<handler>::template wrap<>;

// `name` has no suffix. The first version of some functions had sizes of 32 bits, and is left alone. These
// are not tables, because every process would pay to have a table's pointers relocated.
Wrap hook_for(string_view name, bool is_first_version, bool is_per_thread) {
  if (name == "cuMemAllocManaged") return kWrap<alloc<unsigned>>;
  if (name == "cuMemAllocAsync") return is_per_thread ? kWrap<alloc_async<true>> : kWrap<alloc_async<false>>;
  if (name == "cuMemAllocFromPoolAsync")
    return is_per_thread ? kWrap<alloc_from_pool<true>> : kWrap<alloc_from_pool<false>>;
  if (name == "cuMemFreeAsync") return kWrap<free_address<CUstream>>;
  if (name == "cuMemPoolCreate") return kWrap<create_pool>;
  if (name == "cuDeviceGetDefaultMemPool" || name == "cuDeviceGetMemPool") return kWrap<pool_of_device>;
  if (name == "cuMemGetDefaultMemPool" || name == "cuMemGetMemPool") return kWrap<pool_at>;
  if (name == "cuMemPoolTrimTo") return kWrap<then_review<CUmemoryPool, size_t>>;
  if (name == "cuDeviceGraphMemTrim") return kWrap<then_review<CUdevice>>;
  if (name == "cuStreamSynchronize") return kWrap<await<CUstream>>;
  if (name == "cuEventSynchronize") return kWrap<await<CUevent>>;
  // Its first version has no parameter, and ignores the register that would hold one.
  if (name == "cuCtxSynchronize") return kWrap<await<CUcontext>>;
  if (name == "cuMemPoolDestroy") return kWrap<destroy_pool>;
  if (name == "cuMemCreate") return kWrap<create_block>;
  if (name == "cuMemRetainAllocationHandle") return kWrap<retain_block>;
  if (name == "cuMemRelease") return kWrap<release_block>;
  if (name == "cuMemMap") return kWrap<map>;
  if (name == "cuMemUnmap") return kWrap<unmap>;
  if (name == "cuArrayDestroy") return kWrap<destroy_array<CUarray>>;
  if (name == "cuMipmappedArrayCreate") return kWrap<create_3d_array<CUmipmappedArray, unsigned>>;
  if (name == "cuMipmappedArrayDestroy") return kWrap<destroy_array<CUmipmappedArray>>;
  if (is_first_version) return nullptr;
  if (name == "cuMemAlloc") return kWrap<alloc<>>;
  if (name == "cuMemAllocPitch") return kWrap<alloc_pitch>;
  if (name == "cuMemFree") return kWrap<free_address<>>;
  if (name == "cuArrayCreate") return kWrap<create_array>;
  if (name == "cuArray3DCreate") return kWrap<create_3d_array<CUarray>>;
  if (name == "cuMemGetInfo") return kWrap<get_info>;
  if (name == "cuDeviceTotalMem") return kWrap<total_memory>;
  return nullptr;
}

Wrap hook_for_closing(string_view name) {
  if (name == "cuCtxDestroy") return kWrap<contexts::destroy>;
  return name == "cuDevicePrimaryCtxReset" || name == "cuDevicePrimaryCtxRelease"
             ? kWrap<contexts::end_primary>
             : nullptr;
}

}  // namespace

Wrap memory_hook_named(string_view exported_name) {
  string_view suffix = exported_name;
  const string_view name = take_until(suffix, '_');
  const Wrap wrap = suffix.empty() || suffix == "v2" || suffix == "ptsz"
                        ? hook_for(name, suffix != "v2", suffix == "ptsz")
                        : nullptr;
  return wrap != nullptr && memory_limit::is_set() ? wrap : hook_for_closing(name);
}

Wrap memory_hook_for_request(string_view name, int version, bool is_per_thread) {
  constexpr int kFirstWith64Bits = 3020;
  const Wrap wrap =
      memory_limit::is_set() ? hook_for(name, version < kFirstWith64Bits, is_per_thread) : nullptr;
  return wrap != nullptr ? wrap : hook_for_closing(name);
}

}  // namespace gpushim
