// Keeps account of a process's device memory under --memory, by CUDA's rules for when memory ends.
// memory_hooks.cpp says which calls lead here.
#pragma once

#include <cuda.h>

#include "interpose/nvidia/charges.h"

namespace gpushim::accounts {

// Finds the driver's functions that the accounts need. Uses the dynamic loader.
void adopt_driver(void* library);

// The thread's context, which has been charged its allowance by now. Its device is -1 if nothing is counted
// there.
struct Destination {
  uint64_t context = 0;
  int device = -1;
};
Destination current_destination();

// Memory is reserved before the driver's call. Afterwards it is settled: kept under the key that the driver
// has given it, or given back if the call failed.
CUresult reserve(const Charge& charge);
CUresult settle(const Charge& charge, CUresult result);
// The pool from which the device's stream-ordered allocations come.
uint64_t default_pool(int device);

// A charge is taken out before the driver's call, since another thread may get its key right after it.
std::optional<Charge> take_out(Charged kind, uint64_t key);
CUresult finish_freeing(const std::optional<Charge>& charge, CUresult result);

// A block is memory from cuMemCreate.
void add_reference(uint64_t block);
void drop_reference(uint64_t block);
void add_mapping(uint64_t address, uint64_t bytes, uint64_t block);
void remove_mappings(uint64_t address, uint64_t bytes);

// Around a call that opens a context. The first says whether it has reserved an allowance, and gives nothing
// if there is no room. The second settles that allowance. `opened` is null if the call has failed.
std::optional<bool> reserve_context(int device, bool is_primary);
void settle_context(int device, bool is_primary, CUcontext opened);
void close_context(CUcontext context);
void close_primary(int device);

// Asks the pools how much they still keep.
void review_pools();
void forget_pool(CUmemoryPool pool);

}  // namespace gpushim::accounts
