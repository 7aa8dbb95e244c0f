#include "interpose/amd/allocations.h"

#include "base/loader.h"
#include "interpose/amd/start.h"
#include "interpose/host/definitions.h"
#include "interpose/host/gpu_use.h"
#include "interpose/host/memory_limit.h"
#include "interpose/host/real_dlsym.h"
#include "interpose/memory/accounts.h"

namespace gpushim::amd {
namespace {

constexpr int kSizeOfPool = 2;
constexpr int kAvailableOnAgent = 0xa015;

uint64_t key_of(const void* address) { return reinterpret_cast<uintptr_t>(address); }

bool has_any_limit() { return memory_limit::of(0) > 0; }

// ROCr carves small allocations out of blocks, and gives larger ones whole blocks.
uint64_t taken_for(size_t size) {
  constexpr uint64_t kPage = 4096;
  constexpr uint64_t kBlock = 2 << 20;
  const uint64_t unit = size < kBlock ? kPage : kBlock;
  return std::max<uint64_t>(size, (size + unit - 1) / unit * unit);
}

// Code and queues take memory out of the hooks' sight, and keep it until the process ends.
bool charge_allowance(int device) {
  const std::optional<bool> is_charged = accounts::reserve_context(device, true);
  if (is_charged == true) accounts::settle_context(device, true, device + 1);
  return is_charged.has_value();
}

// Under a limit, `keep` files the charge for a call that has succeeded.
template <typename Call, typename Keep>
Status allocate(MemoryPool pool, size_t size, Call call, Keep keep) {
  const int device = device_of_pool(pool);
  if (device < 0) return call();
  const bool is_limited = memory_limit::of(device) > 0;
  const uint64_t bytes = taken_for(size);
  if (gpu_use::is_denied(device) ||
      (is_limited && !(charge_allowance(device) && accounts::reserve(device, bytes))))
    return kOutOfResources;
  const Status status = call();
  if (is_limited) status == kSuccess ? keep(device, bytes) : memory_limit::give_back(device, bytes);
  if (status == kSuccess) gpu_use::on_open(device);
  return status;
}

template <typename Call>
Status allocate_at(void* const* memory, MemoryPool pool, size_t size, Call call) {
  return allocate(pool, size, call, [&](int device, uint64_t bytes) {
    accounts::settle({.kind = Charged::address, .key = key_of(*memory), .bytes = bytes, .device = device},
                     true);
  });
}

template <typename Call>
Status release(Charged kind, uint64_t key, Call call) {
  const std::optional<Charge> charge = has_any_limit() ? accounts::take_out(kind, key) : std::nullopt;
  const Status status = call();
  if (charge) accounts::finish_freeing(*charge, status == kSuccess);
  return status;
}

void lower_to(void* answer, uint64_t most) {
  auto& bytes = *static_cast<uint64_t*>(answer);
  bytes = std::min(bytes, most);
}

}  // namespace

Status allocate_in_pool(Status (*next)(MemoryPool, size_t, uint32_t, void**), MemoryPool pool, size_t size,
                        uint32_t flags, void** memory) {
  return allocate_at(memory, pool, size, [&] { return next(pool, size, flags, memory); });
}

Status allocate_in_region(Status (*next)(MemoryPool, size_t, void**), MemoryPool region, size_t size,
                          void** memory) {
  return allocate_at(memory, region, size, [&] { return next(region, size, memory); });
}

Status free_memory(Status (*next)(void*), void* memory) {
  return release(Charged::address, key_of(memory), [&] { return next(memory); });
}

Status create_handle(Status (*next)(MemoryPool, size_t, int, uint64_t, uint64_t*), MemoryPool pool,
                     size_t size, int type, uint64_t flags, uint64_t* handle) {
  return allocate(
      pool, size, [&] { return next(pool, size, type, flags, handle); },
      [&](int device, uint64_t bytes) { accounts::add_block(*handle, device, bytes); });
}

Status release_handle(Status (*next)(uint64_t), uint64_t handle) {
  return release(Charged::handle, handle, [&] { return next(handle); });
}

Status map_handle(Status (*next)(void*, size_t, size_t, uint64_t, uint64_t), void* address, size_t size,
                  size_t offset, uint64_t handle, uint64_t flags) {
  const Status status = next(address, size, offset, handle, flags);
  if (status == kSuccess && has_any_limit()) accounts::add_mapping(key_of(address), size, handle);
  return status;
}

Status unmap_range(Status (*next)(void*, size_t), void* address, size_t size) {
  const Status status = next(address, size);
  if (status == kSuccess && has_any_limit()) accounts::remove_mappings(key_of(address), size);
  return status;
}

Status describe_pool(Status (*next)(MemoryPool, int, void*), MemoryPool pool, int what, void* answer) {
  const Status status = next(pool, what, answer);
  const uint64_t limit =
      status == kSuccess && what == kSizeOfPool ? memory_limit::of(device_of_pool(pool)) : 0;
  if (limit > 0) lower_to(answer, limit);
  return status;
}

// What is reported as free must still be so after the first allocation has brought the allowance.
Status describe_agent(Status (*next)(Agent, int, void*), Agent agent, int what, void* answer) {
  const Status status = next(agent, what, answer);
  if (status != kSuccess || what != kAvailableOnAgent) return status;
  for (const GpuAgent& gpu : running_agents()) {
    if (gpu.agent != agent || memory_limit::of(gpu.device) == 0) continue;
    const uint64_t left = memory_limit::left(gpu.device);
    lower_to(
        answer,
        left - (accounts::has_context(gpu.device) ? 0 : std::min(left, memory_limit::kContextAllowance)));
  }
  return status;
}

// ROCr sees nothing of this but a few frees, and HIP keeps buffers of its own.
int reset_device(int (*next)()) {
  const int error = next();
  if (error != 0 || gpu_use::watched_rank(0) == nullptr) return error;
  const QuietLookups quiet;
  int (*current_device)(int*) = nullptr;
  int number = -1;
  if (loader::resolve(library_at(reinterpret_cast<const void*>(next)), "hipGetDevice", current_device) &&
      current_device(&number) == 0)
    gpu_use::on_close(device_of_hips(number));
  return error;
}

}  // namespace gpushim::amd
