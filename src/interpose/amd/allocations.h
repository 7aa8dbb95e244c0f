// Watches the memory that a process takes on AMD's GPUs.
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
Status create_handle(Status (*next)(MemoryPool, size_t, int, uint64_t, uint64_t*), MemoryPool pool,
                     size_t size, int type, uint64_t flags, uint64_t* handle);
int reset_device(int (*next)());

}  // namespace gpushim::amd
