// The driver's calls that allocate, free and report device memory. They are hooked only under --memory.
#include "interpose/nvidia/hooks.h"

#include <atomic>

#include "interpose/host/memory_limit.h"
#include "interpose/nvidia/accounts.h"
#include "interpose/nvidia/contexts.h"

namespace gpushim {
namespace {

using accounts::Destination;

template <typename Key>
uint64_t key_of(Key key) {
  return (uint64_t)key;  // an address is a number, and a handle is a pointer
}

// Makes the driver's call, which puts the allocation's key at `key`, if the budget has room.
template <typename Key, typename Call>
CUresult allocate(Charge charge, const Key* key, Call call) {
  if (memory_limit::of(charge.device) == 0) return call();
  if (const CUresult refusal = accounts::reserve(charge)) return refusal;
  const CUresult result = call();
  if (result == CUDA_SUCCESS) charge.key = key_of(*key);
  return accounts::settle(charge, result);
}

Charge in_context(Charged kind, uint64_t bytes) {
  const Destination place = accounts::current_destination();
  return {.kind = kind, .bytes = bytes, .device = place.device, .owner = place.context};
}

Charge in_pool(uint64_t bytes, CUmemoryPool pool) {
  Charge charge = in_context(Charged::address, bytes);
  charge.owner = pool != nullptr ? key_of(pool) : accounts::default_pool(charge.device);
  charge.is_from_pool = charge.owner != 0;
  return charge;
}

// A product that overflows is more than any limit.
uint64_t times(uint64_t a, uint64_t b) {
  return __builtin_mul_overflow(a, std::max<uint64_t>(b, 1), &a) ? UINT64_MAX : a;
}

template <typename Shape>
uint64_t bytes_of_plane(const Shape& shape) {
  const CUarray_format format = shape.Format;
  const bool is_byte = format == CU_AD_FORMAT_UNSIGNED_INT8 || format == CU_AD_FORMAT_SIGNED_INT8;
  const bool is_word = format == CU_AD_FORMAT_UNSIGNED_INT32 || format == CU_AD_FORMAT_SIGNED_INT32 ||
                       format == CU_AD_FORMAT_FLOAT;
  return times(times(times(shape.Width, shape.Height), shape.NumChannels), is_byte ? 1 : is_word ? 4 : 2);
}

// Each handler takes the driver's function, and then that function's arguments.

template <typename... Flags>
CUresult alloc(CUresult (*next)(CUdeviceptr*, size_t, Flags...), CUdeviceptr* address, size_t bytes,
               Flags... flags) {
  return allocate(in_context(Charged::address, bytes), address,
                  [&] { return next(address, bytes, flags...); });
}

CUresult alloc_pitch(decltype(&cuMemAllocPitch) next, CUdeviceptr* address, size_t* pitch, size_t width,
                     size_t height, unsigned element) {
  constexpr uint64_t kRowAlignment = 512;
  const uint64_t row = times(width / kRowAlignment + (width % kRowAlignment > 0 ? 1 : 0), kRowAlignment);
  return allocate(in_context(Charged::address, times(row, height)), address,
                  [&] { return next(address, pitch, width, height, element); });
}

CUresult alloc_async(decltype(&cuMemAllocAsync) next, CUdeviceptr* address, size_t bytes, CUstream stream) {
  return allocate(in_pool(bytes, nullptr), address, [&] { return next(address, bytes, stream); });
}

CUresult alloc_from_pool(decltype(&cuMemAllocFromPoolAsync) next, CUdeviceptr* address, size_t bytes,
                         CUmemoryPool pool, CUstream stream) {
  return allocate(in_pool(bytes, pool), address, [&] { return next(address, bytes, pool, stream); });
}

CUresult create_array(decltype(&cuArrayCreate) next, CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
  return allocate(in_context(Charged::array, shape != nullptr ? bytes_of_plane(*shape) : 0), array,
                  [&] { return next(array, shape); });
}

// Of a mipmapped array, only the largest level is counted. A sparse array has no memory of its own.
template <typename Array, typename... Levels>
CUresult create_3d_array(CUresult (*next)(Array*, const CUDA_ARRAY3D_DESCRIPTOR*, Levels...), Array* array,
                         const CUDA_ARRAY3D_DESCRIPTOR* shape, Levels... levels) {
  const bool has_memory =
      shape != nullptr && (shape->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) == 0;
  return allocate(in_context(Charged::array, has_memory ? times(bytes_of_plane(*shape), shape->Depth) : 0),
                  array, [&] { return next(array, shape, levels...); });
}

template <Charged kind, typename Key, typename... Stream>
CUresult free_one(CUresult (*next)(Key, Stream...), Key key, Stream... stream) {
  const std::optional<Charge> charge = accounts::take_out(kind, key_of(key));
  return accounts::finish_freeing(charge, next(key, stream...));
}

CUresult create_block(decltype(&cuMemCreate) next, CUmemGenericAllocationHandle* block, size_t bytes,
                      const CUmemAllocationProp* properties, unsigned long long flags) {
  const bool is_on_device = properties != nullptr && properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  return allocate(
      {.kind = Charged::block, .bytes = bytes, .device = is_on_device ? properties->location.id : -1}, block,
      [&] { return next(block, bytes, properties, flags); });
}

CUresult retain_block(decltype(&cuMemRetainAllocationHandle) next, CUmemGenericAllocationHandle* block,
                      void* address) {
  const CUresult result = next(block, address);
  if (result == CUDA_SUCCESS) accounts::add_reference(*block);
  return result;
}

// These two change the accounts first, since another thread may get the same handle or address right after
// the call.
CUresult release_block(decltype(&cuMemRelease) next, CUmemGenericAllocationHandle block) {
  accounts::drop_reference(block);
  return next(block);
}

CUresult unmap(decltype(&cuMemUnmap) next, CUdeviceptr address, size_t bytes) {
  accounts::remove_mappings(address, bytes);
  return next(address, bytes);
}

CUresult map(decltype(&cuMemMap) next, CUdeviceptr address, size_t bytes, size_t offset,
             CUmemGenericAllocationHandle block, unsigned long long flags) {
  const CUresult result = next(address, bytes, offset, block, flags);
  if (result == CUDA_SUCCESS) accounts::add_mapping(address, bytes, block);
  return result;
}

CUresult trim_pool(decltype(&cuMemPoolTrimTo) next, CUmemoryPool pool, size_t kept) {
  const CUresult result = next(pool, kept);
  accounts::review_pools();
  return result;
}

CUresult destroy_pool(decltype(&cuMemPoolDestroy) next, CUmemoryPool pool) {
  const CUresult result = next(pool);
  if (result == CUDA_SUCCESS) accounts::forget_pool(pool);
  return result;
}

CUresult get_info(decltype(&cuMemGetInfo) next, size_t* free, size_t* total) {
  const CUresult result = next(free, total);
  const int device = accounts::current_destination().device;
  if (result != CUDA_SUCCESS || device < 0) return result;
  accounts::review_pools();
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
      accounts::adopt_driver(library);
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
Wrap hook_for(string_view name, bool is_first_version) {
  if (name == "cuMemAllocManaged") return kWrap<alloc<unsigned>>;
  if (name == "cuMemAllocAsync") return kWrap<alloc_async>;
  if (name == "cuMemAllocFromPoolAsync") return kWrap<alloc_from_pool>;
  if (name == "cuMemFreeAsync") return kWrap<free_one<Charged::address, CUdeviceptr, CUstream>>;
  if (name == "cuMemPoolTrimTo") return kWrap<trim_pool>;
  if (name == "cuMemPoolDestroy") return kWrap<destroy_pool>;
  if (name == "cuMemCreate") return kWrap<create_block>;
  if (name == "cuMemRetainAllocationHandle") return kWrap<retain_block>;
  if (name == "cuMemRelease") return kWrap<release_block>;
  if (name == "cuMemMap") return kWrap<map>;
  if (name == "cuMemUnmap") return kWrap<unmap>;
  if (name == "cuArrayDestroy") return kWrap<free_one<Charged::array, CUarray>>;
  if (name == "cuMipmappedArrayCreate") return kWrap<create_3d_array<CUmipmappedArray, unsigned>>;
  if (name == "cuMipmappedArrayDestroy") return kWrap<free_one<Charged::array, CUmipmappedArray>>;
  if (is_first_version) return nullptr;
  if (name == "cuMemAlloc") return kWrap<alloc<>>;
  if (name == "cuMemAllocPitch") return kWrap<alloc_pitch>;
  if (name == "cuMemFree") return kWrap<free_one<Charged::address, CUdeviceptr>>;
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
  const Wrap wrap =
      suffix.empty() || suffix == "v2" || suffix == "ptsz" ? hook_for(name, suffix != "v2") : nullptr;
  return wrap != nullptr && memory_limit::is_set() ? wrap : hook_for_closing(name);
}

Wrap memory_hook_for_request(string_view name, int version) {
  constexpr int kFirstWith64Bits = 3020;
  const Wrap wrap = memory_limit::is_set() ? hook_for(name, version < kFirstWith64Bits) : nullptr;
  return wrap != nullptr ? wrap : hook_for_closing(name);
}

}  // namespace gpushim
