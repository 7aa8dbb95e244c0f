// Watches the memory that a process takes on AMD's GPUs, and keeps it within --memory. Every allocator of
// HIP's ends in these calls.
//
// ROCr has no contexts. So a process counts as having one on a GPU from its first allocation there, until HIP
// resets that device.
#pragma once

#include "interpose/amd/rocr.h"

namespace gpushim::amd {

Status allocate_in_pool(Status (*next)(MemoryPool, size_t, uint32_t, void**), MemoryPool pool, size_t size,
                        uint32_t flags, void** memory);
Status allocate_in_region(Status (*next)(MemoryPool, size_t, void**), MemoryPool region, size_t size,
                          void** memory);
Status free_memory(Status (*next)(void*), void* memory);

Status create_handle(Status (*next)(MemoryPool, size_t, int, uint64_t, uint64_t*), MemoryPool pool,
                     size_t size, int type, uint64_t flags, uint64_t* handle);
Status release_handle(Status (*next)(uint64_t), uint64_t handle);
Status map_handle(Status (*next)(void*, size_t, size_t, uint64_t, uint64_t), void* address, size_t size,
                  size_t offset, uint64_t handle, uint64_t flags);
Status unmap_range(Status (*next)(void*, size_t), void* address, size_t size);

Status describe_pool(Status (*next)(MemoryPool, int, void*), MemoryPool pool, int what, void* answer);
Status describe_agent(Status (*next)(Agent, int, void*), Agent agent, int what, void* answer);

int reset_device(int (*next)());

}  // namespace gpushim::amd
