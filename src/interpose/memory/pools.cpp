#include "interpose/memory/pools.h"

#include "interpose/host/guards.h"
#include "interpose/host/snapshot.h"
#include "interpose/memory/quick_lock.h"

namespace gpushim::pools {

struct MemoryPool {
  enum class State { unused, open, closing, destroyed };

  MemoryPool* next = nullptr;
  State state = State::unused;
  const Kind* kind = nullptr;
  uint64_t handle = 0;
  int device = 0;
  uint64_t live = 0;    // in its blocks
  uint64_t pinned = 0;  // the most that those can keep from being returned
  uint64_t charged = 0;
};

namespace {

using State = MemoryPool::State;

// It is held while the driver is asked, so that no pool is destroyed meanwhile.
std::atomic<bool> pools_lock;
// Rows are used again, and never freed.
MemoryPool* first_pool = nullptr;

// A pool grows and shrinks in pieces, and a block may reach into one more of them than its size needs.
uint64_t most_pinned_by(uint64_t bytes) {
  constexpr uint64_t kPiece = 32 << 20;
  return bytes > 0 ? (bytes + 2 * kPiece - 1) / kPiece * kPiece : 0;
}

template <typename Predicate>
MemoryPool* first_pool_that(Predicate holds) {
  MemoryPool* pool = first_pool;
  while (pool != nullptr && !holds(*pool)) pool = pool->next;
  return pool;
}

MemoryPool* open_pool(const Kind& kind, uint64_t handle) {
  return first_pool_that([&](const MemoryPool& pool) {
    return pool.state == State::open && pool.kind == &kind && pool.handle == handle;
  });
}

void set_charge(MemoryPool& pool, uint64_t size) {
  if (size > pool.charged) memory_limit::take_anyway(pool.device, size - pool.charged);
  if (size < pool.charged) memory_limit::give_back(pool.device, pool.charged - size);
  pool.charged = size;
}

// A destroyed pool keeps what its blocks need, and can no longer be asked how much that is.
void shrink_if_destroyed(MemoryPool& pool) {
  if (pool.state != State::destroyed) return;
  set_charge(pool, std::min(pool.charged, pool.pinned));
  if (pool.live == 0) pool.state = State::unused;
}

void review_all(bool trims) {
  const QuickLock lock(pools_lock);
  for (MemoryPool* pool = first_pool; pool != nullptr; pool = pool->next) {
    if (pool->state != State::open || (pool->charged <= pool->live && !pool->kind->grows_unseen)) continue;
    if (trims) pool->kind->trim(pool->handle);
    if (const std::optional<uint64_t> size = pool->kind->size(pool->handle)) set_charge(*pool, *size);
  }
}

std::optional<uint64_t> take_growth(const MemoryPool& pool, uint64_t bytes) {
  const QuickLock lock(pools_lock);
  const uint64_t growth = bytes - std::min(bytes, pool.charged - std::min(pool.charged, pool.live));
  return growth == 0 || memory_limit::take(pool.device, growth) ? std::optional(growth) : std::nullopt;
}

}  // namespace

MemoryPool* add(const Kind& kind, uint64_t handle, int device) {
  if (memory_limit::of(device) == 0) return nullptr;
  const QuickLock lock(pools_lock);
  if (MemoryPool* known = open_pool(kind, handle)) return known;
  MemoryPool* pool = first_pool_that([](const MemoryPool& row) { return row.state == State::unused; });
  if (pool == nullptr) {
    const session::Lock arenas_lock;
    pool = session::lasting_arena().keep([] { return MemoryPool{first_pool}; });
    if (pool == nullptr) return nullptr;
    first_pool = pool;
  }
  *pool = {pool->next, State::open, &kind, handle, device};
  return pool;
}

MemoryPool* find(const Kind& kind, uint64_t handle) {
  const QuickLock lock(pools_lock);
  return open_pool(kind, handle);
}

int device_of(const MemoryPool& pool) { return pool.device; }

std::optional<uint64_t> reserve(MemoryPool& pool, uint64_t bytes) {
  if (const std::optional<uint64_t> growth = take_growth(pool, bytes)) return growth;
  trim();
  return take_growth(pool, bytes);
}

bool settle(MemoryPool& pool, uint64_t reserved, uint64_t bytes) {
  bool has_outgrown = false;
  {
    const QuickLock lock(pools_lock);
    pool.live += bytes;
    pool.pinned += most_pinned_by(bytes);
    const uint64_t size = pool.kind->size(pool.handle).value_or(std::max(pool.charged, pool.live));
    pool.charged += reserved;
    has_outgrown = bytes > 0 && size > pool.charged;
    set_charge(pool, size);
  }
  if (!has_outgrown || !memory_limit::is_exceeded(pool.device)) return true;
  trim();
  return !memory_limit::is_exceeded(pool.device);
}

void release(MemoryPool& pool, uint64_t bytes) {
  const QuickLock lock(pools_lock);
  pool.live -= bytes;
  pool.pinned -= most_pinned_by(bytes);
}

void begin_destroying(MemoryPool& pool) {
  const QuickLock lock(pools_lock);
  pool.state = State::closing;
}

void end_destroying(MemoryPool& pool, bool is_destroyed) {
  const QuickLock lock(pools_lock);
  pool.state = is_destroyed ? State::destroyed : State::open;
  shrink_if_destroyed(pool);
}

void review() { review_all(false); }

void review_after_wait(int device) {
  review();
  const QuickLock lock(pools_lock);
  for (MemoryPool* pool = first_pool; pool != nullptr; pool = pool->next) {
    if (device < 0 || pool->device == device) shrink_if_destroyed(*pool);
  }
}

void trim() { review_all(true); }

}  // namespace gpushim::pools
