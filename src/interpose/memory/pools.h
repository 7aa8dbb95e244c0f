// Memory pools under --memory. A pool takes and returns memory by rules of its own, so it is charged what its
// driver says that it has.
#pragma once

#include <cstdint>
#include <optional>

namespace gpushim::pools {

// How a vendor's driver is asked about one kind of pool. The calls must not wait for the device.
struct Kind {
  std::optional<uint64_t> (*size)(uint64_t handle);
  // Returns to the device what no block uses.
  void (*trim)(uint64_t handle);
  // It takes memory with no call that is hooked, as for a graph that is launched.
  bool grows_unseen = false;
};

struct MemoryPool;

// Starts to count a pool, unless that has been done. Null if the device has no limit.
MemoryPool* add(const Kind& kind, uint64_t handle, int device);
// Null for a pool that is not counted.
MemoryPool* find(const Kind& kind, uint64_t handle);
int device_of(const MemoryPool& pool);

// Before an allocation, takes from the budget the least by which the pool must grow. Nothing if there is no
// room for that.
std::optional<uint64_t> reserve(MemoryPool& pool, uint64_t bytes);
// After it. `bytes` is 0 if it has failed. False if the pool has grown past the limit, so that the block must
// be freed again.
bool settle(MemoryPool& pool, uint64_t reserved, uint64_t bytes);
// A block has been freed. Its memory stays charged until a review finds that the pool has returned it.
void release(MemoryPool& pool, uint64_t bytes);

// Around the call that destroys a pool, from which on the driver must not be asked about it.
void begin_destroying(MemoryPool& pool);
void end_destroying(MemoryPool& pool, bool is_destroyed);

// Brings the charges up to date. Call it wherever a pool may have changed its size.
void review();
// The same after the program has waited for this device, or for one that is unknown if it is -1. Only then
// does a destroyed pool return the blocks that have been freed.
void review_after_wait(int device);
// The same after emptying the pools, as a driver does before it gives up.
void trim();

}  // namespace gpushim::pools
