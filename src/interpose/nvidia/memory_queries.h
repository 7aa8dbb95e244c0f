// What the hooks of --memory ask NVIDIA's driver. None of it disturbs a capture.
#pragma once

#include <cuda.h>

#include "interpose/memory/pools.h"

namespace gpushim::memory_queries {

// Finds the driver's functions that the rest needs. Uses the dynamic loader.
void adopt_driver(void* library);

// Addresses are numbers, and handles are pointers.
template <typename Key>
uint64_t key_of(Key key) {
  return (uint64_t)key;
}

// A context, which has been charged its allowance by now. Its device is -1 if nothing is counted there.
struct Destination {
  uint64_t context = 0;
  int device = -1;
};
Destination current_destination();
// A stream has a device of its own, whatever context the thread has. It must not be capturing, since older
// drivers then fail the capture.
int device_of_stream(CUstream stream);
bool is_capturing(CUstream stream);

const pools::Kind& stream_ordered();
// The pool from which the device's stream-ordered allocations come.
pools::MemoryPool* current_pool(int device);
// Starts to count what the device's graphs allocate. That is taken when they are launched.
void watch_graphs(int device);

// These take back an allocation that has turned out not to fit.
void free_again(CUdeviceptr address);
void free_again(CUdeviceptr address, CUstream stream);

// The size of an array, with its padding and its levels, is that of a twin which has no memory. Destroying a
// twin waits for the device, so it stays until its array is destroyed, which waits anyway.
struct ArrayTwin {
  uint64_t handle = 0;  // 0 if the driver has made none
  uint64_t bytes = 0;
};
ArrayTwin make_twin(CUDA_ARRAY3D_DESCRIPTOR shape, int device);
ArrayTwin make_twin(CUDA_ARRAY3D_DESCRIPTOR shape, int device, unsigned levels);
void destroy_twin(CUarray twin);
void destroy_twin(CUmipmappedArray twin);

}  // namespace gpushim::memory_queries
