// What a lease is asked for, and the answer. src/lease serves these from the lease directory.
#pragma once

#include "base/monitor.h"
#include "model/pool.h"
#include "model/record.h"

namespace gpushim {

// What a lease asks for.
struct Demand {
  int gpus = 1;
  uint32_t share = kWholeGpu;  // of each
  uint64_t min_free = 0;
  uint64_t memory = 0;  // --memory, from which the share follows on each GPU
  bool waits_for_squatters =
      false;  // it takes no GPU that others' work without a lease has more than half filled

  // What is promised to it, on each GPU.
  uint64_t memory_needed() const { return std::max(min_free, memory); }
  bool minds_memory() const { return memory_needed() > 0 || waits_for_squatters; }
  // For a GPU that has this much memory. It is more than a whole one if that is too little.
  uint32_t share_of(uint64_t total) const;
};

// "0.2 of 1 GPU"
Text<96> describe_demand(const Demand& demand);

// The GPUs that `gpushim acquire` or gpu_lock holds for a process, or for a script that started it. For a
// process that divides its job's lease, they are that lease's.
struct Holds {
  Span<int> positions = {};    // in the pool, in its order
  uint32_t share = kWholeGpu;  // the smallest among them
  uint64_t tag = 0;            // theirs, or without any the one for this process's first hold
  bool has_any = false;        // in the pool or outside it
  bool keep_numbering = false;
  uint64_t enclosing_job = 0;  // the id of the lease that is being divided
};

// Whose GPUs a request may join when none is free.
enum class Fellows {
  nobody,
  same_allocation,
  same_user,  // unless waiters need them
  same_pool,  // the user's too, and as a last resort even those that waiters need
  anyone,
};

struct LeaseTerms {
  Span<PoolEntry> pool = {};  // all of its entries are identified
  Demand demand = {};
  Holds holds = {};
  bool is_sublease = false;  // it is taken from the holds
  // What to try first, if the holds are only a part of the pool.
  std::optional<Demand> from_holds = {};
  bool follows_holds = false;     // a wait ends if they change
  bool takes_least_used = false;  // of the holds, whether or not that one has room
  bool prefers_fastest = false;   // by the driver's order, which the pool's GPUs have
  Fellows fellows = Fellows::nobody;
  int64_t wait = 0;  // nanoseconds
  bool announces_wait = false;
};

enum class LeaseResult {
  granted,
  shared,  // none was free, so it has joined its fellows
  busy,
  timed_out,
  interrupted,      // by a signal
  cancelled,        // by `gpushim cancel`
  holds_changed,    // so the terms must be worked out again
  holder_ended,     // the script for which it waited is gone
  unusable_gpu,     // a card of the pool does not work, so the pool was wrong
  lacks_memory,     // however long it might wait
  too_many_leases,  // for anyone to tell which GPUs are free
  cannot_store,     // the directory is missing, or cannot be written
};

struct Grant {
  LeaseResult result = LeaseResult::granted;
  Diagnostic error = {};  // unless it was granted or shared
  Span<int> positions = {};
  Span<Diagnostic> warnings = {};
  // These two are set if the process now holds the lease.
  uint64_t id = 0;
  LeaseReference lease = {};
  bool is_from_holds = false;
  int64_t waited = 0;  // nanoseconds, if the holds have changed

  bool has_gpus() const { return result == LeaseResult::granted || result == LeaseResult::shared; }
};

}  // namespace gpushim
