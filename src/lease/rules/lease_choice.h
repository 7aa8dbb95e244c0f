// Which GPUs a lease takes, of those that have room.
#pragma once

#include "base/monitor.h"
#include "lease/rules/connected_set.h"
#include "model/terms.h"

namespace gpushim {

// One position of the pool, as it stands for one demand.
struct Availability {
  uint64_t leased = 0;    // in the units of kWholeGpu
  bool reserved = false;  // for the one who is asking
  bool excluded = false;  // for example, outside the hold that a sublease is taken from
  bool promised = false;  // to a waiter who goes first
  GpuLoad load = {};
  bool is_unasked = false;  // the monitor has yet to be asked for the load, and until then it passes for idle
  int slowness = 0;         // where its model first comes in the driver's order, on a node of mixed models
  uint32_t share = 0;       // what the demand would take of it, if that is not the demand's own share
  uint64_t memory_promised = 0;      // to its leases, and not yet in use
  uint64_t memory_of_squatters = 0;  // other users' work without a lease
  bool has_only_joiners = false;     // whoever leased it has ended, and those who joined keep it

  uint32_t share_for(const Demand& demand) const { return share > 0 ? share : demand.share; }
  uint64_t memory_left(const Demand& demand) const;
  bool is_squatted(const Demand& demand) const {
    return demand.waits_for_squatters && memory_of_squatters > load.memory_total / 2;
  }
  bool lacks_memory(const Demand& demand) const {
    return !is_unasked && (memory_left(demand) < demand.memory_needed() || is_squatted(demand));
  }
  bool fits(const Demand& demand) const {
    return leased + share_for(demand) <= kWholeGpu && !excluded && !promised && !lacks_memory(demand);
  }
  // A desktop that takes much memory counts too.
  bool used_without_lease() const {
    return leased == 0 && (load.has_work() || load.memory_used > kMostMemoryOfIdleGpu);
  }
};

// Positions in ascending order: as many as were demanded, or none.
Span<int> choose_gpus(Arena& arena, const Demand& demand, Span<Availability> gpus, const Links& links = {});

// The same among `candidates`, for a process that shares GPUs which have no room.
Span<int> least_leased(Arena& arena, const Demand& demand, Span<Availability> gpus, Span<int> candidates);

}  // namespace gpushim
