// Which GPUs a lease takes, of those that have room.
#pragma once

#include "base/monitor.h"
#include "lease/rules/connected_set.h"
#include "model/lease_request.h"

namespace gpushim {

// One position of the pool, as it stands for one request.
struct Availability {
  uint64_t leased = 0;       // in the units of kWholeGpu
  bool reserved = false;     // for the one who is asking
  bool excluded = false;     // for example, outside the hold that a sublease is taken from
  bool promised = false;     // to a waiter who goes first
  bool is_backfill = false;  // it is kept for a waiter, but the request would end before that could start
  GpuLoad load = {};
  bool is_unasked = false;  // the monitor has yet to be asked for the load, and until then it passes for idle
  int slowness = 0;         // where its model first comes in the driver's order, on a node of mixed models
  uint32_t share = 0;       // what the request would take of it, if that is not the request's own share
  uint64_t memory_promised = 0;   // to its leases, and not yet in use
  uint64_t memory_of_system = 0;  // counted as used, but no reason to turn away a job of --memory
  uint64_t unleased_memory = 0;   // of work without a lease
  bool has_unleased_computing = false;
  int unleased_pid = 0;              // one of its processes, if any is listed
  bool has_neighbours = false;       // leases that the request would share it with
  bool is_chosen_by_launch = false;  // whose ranks may have yet to start the driver
  int first_choices = 0;  // how many processes have it as their first GPU, which is the one that most use
  bool has_only_joiners = false;  // whoever leased it has ended, and those who joined keep it

  uint32_t share_for(const LeaseRequest& request) const { return share > 0 ? share : request.share; }
  uint64_t memory_left(const LeaseRequest& request) const;
  bool has_unleased_work() const {
    return has_unleased_computing || unleased_memory > load.memory_total / 10;
  }
  bool lacks_memory(const LeaseRequest& request) const {
    return !is_unasked && (memory_left(request) < request.memory_needed() || has_unleased_work());
  }
  bool fits(const LeaseRequest& request) const {
    return leased + share_for(request) <= kWholeGpu && !excluded && !promised && !lacks_memory(request);
  }
  // Whether later waiters must leave it to this request. A GPU that is short of memory and has no lease to
  // end might never do, so it is not kept from those who need less.
  bool is_worth_waiting_for(const LeaseRequest& request) const {
    return leased > 0 || !lacks_memory(request);
  }
  // A desktop that takes much memory counts too.
  bool used_without_lease() const {
    return leased == 0 &&
           (load.has_work() || (load.memory_used > kMostMemoryOfIdleGpu && !load.is_numa_node));
  }
};

// Positions in ascending order: as many as were asked for, or none.
Span<int> choose_gpus(Arena& arena, const LeaseRequest& request, Span<Availability> gpus,
                      const Links& links = {});

// The same among `candidates`, for a process that shares GPUs which have no room.
Span<int> least_leased(Arena& arena, const LeaseRequest& request, Span<Availability> gpus,
                       Span<int> candidates);

}  // namespace gpushim
