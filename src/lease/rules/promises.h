// Which GPUs a request must leave to the waiters who go before it.
//
// A waiter keeps every GPU that it could use, even while that stands idle, or a large request would never be
// served. But nothing is kept for a waiter that could not start if all running jobs ended, and what is held
// or reserved for someone is kept only for waiters who may use it too. A job with a time limit may use a kept
// GPU meanwhile; see backfill.h.
#pragma once

#include "lease/rules/backfill.h"
#include "lease/rules/lease_choice.h"

namespace gpushim {

// GPUs are numbers here: the positions of the requester's pool, and after them any other that is held or
// reserved.

// A hold or a reservation, on one GPU.
struct KeptGpu {
  int gpu;
  uint32_t owner;
  uint32_t share;
  uint64_t hold_tag;  // 0 for a reservation
};

struct Requester {
  uint32_t user = 0;
  uint64_t hold_tag = 0;  // of its script's holds, or of the lease that it divides; 0 if there are none
  bool uses_reservations = true;
  bool is_sublease = false;  // it asks only for what is held
};

// What a waiter's ticket says.
struct QueuedRequest {
  uint32_t user = 0;
  uint64_t hold_tag = 0;  // of holds that are enough for it
  bool uses_reservations = true;
  int gpus = 1;  // 0 if a full file system has lost the number
  uint32_t share = kWholeGpu;
  Span<int> wanted = {};
  int wanted_elsewhere = 0;      // GPUs that have no number
  uint64_t seconds_allowed = 0;  // 0 for no limit
  uint64_t id = 0;
};

struct Promise {
  Span<int> gpus;
  int needed;              // of those
  uint64_t waiter = 0;     // its id
  uint64_t starts_in = 0;  // seconds until it could start, at the earliest

  // Whether a job with this limit would have ended by then.
  bool admits(uint64_t seconds_allowed) const { return seconds_allowed > 0 && seconds_allowed <= starts_in; }
};

Span<Promise> find_promises(Arena& arena, const Requester& requester, Span<QueuedRequest> ahead,
                            Span<KeptGpu> kept, Span<RunningClaim> running = {});

// The GPUs that a user's further processes must not join, so that they come free for the waiters. Those are
// no more than the waiters need, and none whose lease is still there: that would hold the waiters up anyway.
Span<int> gpus_to_drain(Arena& arena, Span<Promise> promises, Span<Availability> gpus, Span<int> joinable);

}  // namespace gpushim
