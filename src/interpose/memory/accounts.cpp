#include "interpose/nvidia/accounts.h"

#include <atomic>

#include "base/gpu.h"
#include "base/loader.h"
#include "interpose/host/memory_limit.h"

namespace gpushim::accounts {
namespace {

using memory_limit::kContextAllowance;

struct Calls {
  decltype(&cuCtxGetCurrent) current_context;
  CUresult (*device_of_context)(CUdevice*);
  decltype(&cuDeviceGetMemPool) pool_of_device;
  decltype(&cuMemPoolGetAttribute) pool_attribute;
  decltype(&cuMemPoolTrimTo) trim_pool;
};

struct OpenContext {
  std::atomic<uint64_t> handle;  // 0 for a free row
  int device;
  bool is_primary;
};

// A pool that has a release threshold keeps what is freed, so it stays charged for the most that it has had.
struct MemoryPool {
  uint64_t handle;  // 0 for a free row
  int device;
  uint64_t live;
  uint64_t charged;
  bool keeps_memory;
};

// The library's own Lock costs a system call, which is too much for an allocation.
class QuickLock {
 public:
  QuickLock() {
    // A fork copies the lock without its owner.
    while (is_held_.exchange(true, std::memory_order_acquire) && sys::pid() == process) sys::sleep(1000);
  }
  QuickLock(const QuickLock&) = delete;
  QuickLock& operator=(const QuickLock&) = delete;
  ~QuickLock() { is_held_.store(false, std::memory_order_release); }

  static inline std::atomic<int> process;  // whose driver has opened a context

 private:
  static inline std::atomic<bool> is_held_;
};

Calls driver;
// The lock guards changes to these three. The contexts are read without it.
OpenContext contexts[2 * kMaxGpus];
MemoryPool pools[64];
constinit Charges charges;

template <typename Handle>
uint64_t number_of(Handle handle) {
  return reinterpret_cast<uint64_t>(handle);
}

CUmemoryPool pool_with(uint64_t handle) {
  return reinterpret_cast<CUmemoryPool>(handle);  // NOLINT(performance-no-int-to-ptr)
}

uint64_t ask_pool(uint64_t handle, CUmemPool_attribute attribute) {
  cuuint64_t value = 0;
  return driver.pool_attribute(pool_with(handle), attribute, &value) == CUDA_SUCCESS ? value : 0;
}

OpenContext* find_context(uint64_t handle) {
  OpenContext* found =
      std::ranges::find(contexts, handle, [](const OpenContext& row) { return row.handle.load(); });
  return found != std::end(contexts) ? found : nullptr;
}

OpenContext* find_primary(int device) {
  OpenContext* found = std::ranges::find_if(contexts, [&](const OpenContext& row) {
    return row.handle != 0 && row.is_primary && row.device == device;
  });
  return found != std::end(contexts) ? found : nullptr;
}

MemoryPool* find_pool(uint64_t handle) {
  MemoryPool* found = std::ranges::find(pools, handle, &MemoryPool::handle);
  return found != std::end(pools) ? found : nullptr;
}

void lower_charge(MemoryPool& pool, uint64_t kept) {
  const uint64_t charged = std::clamp(kept, pool.live, pool.charged);
  memory_limit::give_back(pool.device, std::exchange(pool.charged, charged) - charged);
}

// With the lock held.
void give_back(const Charge& charge) {
  if (!charge.is_from_pool) return memory_limit::give_back(charge.device, charge.bytes);
  MemoryPool* pool = find_pool(charge.owner);
  if (pool == nullptr) return;
  pool->live -= std::min(pool->live, charge.bytes);
  if (!pool->keeps_memory) lower_charge(*pool, 0);
}

bool take_for_pool(const Charge& charge) {
  const bool keeps_memory = ask_pool(charge.owner, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) > 0;
  const QuickLock lock;
  MemoryPool* pool = find_pool(charge.owner);
  if (pool == nullptr && (pool = find_pool(0)) != nullptr) *pool = {charge.owner, charge.device, 0, 0, false};
  if (pool == nullptr) return true;  // beyond the table, pools are not counted
  const uint64_t growth = charge.bytes - std::min(charge.bytes, pool->charged - pool->live);
  if (!memory_limit::take(pool->device, growth)) return false;
  *pool = {pool->handle, pool->device, pool->live + charge.bytes, pool->charged + growth, keeps_memory};
  return true;
}

bool take(const Charge& charge) {
  return charge.is_from_pool ? take_for_pool(charge) : memory_limit::take(charge.device, charge.bytes);
}

uint64_t handle_if_overcharged(const MemoryPool& pool) {
  const QuickLock lock;
  return pool.charged > pool.live ? pool.handle : 0;
}

void review_pools(bool trims) {
  for (MemoryPool& pool : pools) {
    const uint64_t handle = handle_if_overcharged(pool);
    if (handle == 0) continue;
    if (trims) driver.trim_pool(pool_with(handle), 0);
    const uint64_t kept = ask_pool(handle, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
    const QuickLock lock;
    if (pool.handle == handle) lower_charge(pool, kept);
  }
}

// With the lock held.
void drop_reference_to(uint64_t handle) {
  Charge* block = charges.find(Charged::block, handle);
  if (block == nullptr || --block->references > 0) return;
  give_back(*block);
  charges.remove(Charged::block, handle);
}

}  // namespace

void adopt_driver(void* library) {
  if (driver.current_context != nullptr) return;
  loader::resolve(library, "cuCtxGetDevice", driver.device_of_context);
  loader::resolve(library, "cuDeviceGetMemPool", driver.pool_of_device);
  loader::resolve(library, "cuMemPoolGetAttribute", driver.pool_attribute);
  loader::resolve(library, "cuMemPoolTrimTo", driver.trim_pool);
  loader::resolve(library, "cuCtxGetCurrent", driver.current_context);
}

Destination current_destination() {
  CUcontext context = nullptr;
  if (driver.current_context(&context) != CUDA_SUCCESS || context == nullptr) return {};
  if (const OpenContext* known = find_context(number_of(context))) return {number_of(context), known->device};
  // The runtime reopens a primary context after a reset without any call that is hooked.
  CUdevice device = -1;
  if (driver.device_of_context(&device) != CUDA_SUCCESS || memory_limit::of(device) == 0) return {};
  if (reserve_context(device, true) == true) settle_context(device, true, context);
  return {number_of(context), device};
}

// Like the driver, it empties the pools before it gives up.
CUresult reserve(const Charge& charge) {
  if (take(charge)) return CUDA_SUCCESS;
  review_pools(true);
  if (take(charge)) return CUDA_SUCCESS;
  memory_limit::report_refusal(charge.device, charge.bytes);
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult settle(const Charge& charge, CUresult result) {
  const QuickLock lock;
  if (result != CUDA_SUCCESS || !charges.add(charge)) give_back(charge);
  return result;
}

uint64_t default_pool(int device) {
  CUmemoryPool pool = nullptr;
  return driver.pool_of_device(&pool, device) == CUDA_SUCCESS ? number_of(pool) : 0;
}

std::optional<Charge> take_out(Charged kind, uint64_t key) {
  const QuickLock lock;
  return charges.remove(kind, key);
}

CUresult finish_freeing(const std::optional<Charge>& charge, CUresult result) {
  if (!charge) return result;
  const QuickLock lock;
  if (result == CUDA_SUCCESS || !charges.add(*charge)) give_back(*charge);
  return result;
}

void add_reference(uint64_t block) {
  const QuickLock lock;
  if (Charge* found = charges.find(Charged::block, block)) ++found->references;
}

void drop_reference(uint64_t block) {
  const QuickLock lock;
  drop_reference_to(block);
}

// A block that another process made is not charged here, but its mapping is listed, so that a range has no
// gaps.
void add_mapping(uint64_t address, uint64_t bytes, uint64_t block) {
  add_reference(block);
  const QuickLock lock;
  charges.add({.kind = Charged::mapping, .key = address, .bytes = bytes, .owner = block});
}

void remove_mappings(uint64_t address, uint64_t bytes) {
  const QuickLock lock;
  for (const uint64_t end = address + bytes; address < end;) {
    const std::optional<Charge> mapping = charges.remove(Charged::mapping, address);
    if (!mapping) break;
    drop_reference_to(mapping->owner);
    address += mapping->bytes;
  }
}

std::optional<bool> reserve_context(int device, bool is_primary) {
  if (memory_limit::of(device) == 0 || (is_primary && find_primary(device) != nullptr)) return false;
  QuickLock::process = sys::pid();
  return reserve({.bytes = kContextAllowance, .device = device}) == CUDA_SUCCESS ? std::optional(true)
                                                                                 : std::nullopt;
}

void settle_context(int device, bool is_primary, CUcontext opened) {
  const QuickLock lock;
  // Two threads may have retained the primary context at once.
  const bool is_new = opened != nullptr && find_context(number_of(opened)) == nullptr;
  OpenContext* row = is_new ? find_context(0) : nullptr;
  if (row == nullptr) return memory_limit::give_back(device, kContextAllowance);
  row->device = device;
  row->is_primary = is_primary;
  row->handle = number_of(opened);
}

void close_context(CUcontext context) {
  const QuickLock lock;
  OpenContext* row = context != nullptr ? find_context(number_of(context)) : nullptr;
  if (row == nullptr) return;
  charges.remove_if([&](const Charge& charge) {
    const bool ends = charge.kind != Charged::mapping && charge.owner == row->handle;
    if (ends) give_back(charge);
    return ends;
  });
  memory_limit::give_back(row->device, kContextAllowance);
  row->handle = 0;
}

void close_primary(int device) {
  if (const OpenContext* primary = find_primary(device))
    close_context(reinterpret_cast<CUcontext>(primary->handle.load()));  // NOLINT(performance-no-int-to-ptr)
}

void review_pools() { review_pools(false); }

void forget_pool(CUmemoryPool pool) {
  const QuickLock lock;
  MemoryPool* row = pool != nullptr ? find_pool(number_of(pool)) : nullptr;
  if (row == nullptr) return;
  memory_limit::give_back(row->device, row->charged);
  *row = {};
}

}  // namespace gpushim::accounts
