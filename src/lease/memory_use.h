// Whose the memory on a GPU is.
#pragma once

#include "lease/claims/ledger.h"
#include "lease/files/directory.h"
#include "lease/rules/lease_choice.h"

namespace gpushim::lease {

// The monitor's load. A GPU that shares the CPU's memory reports none, and for --memory it then has the
// driver's total, of which its processes use what they are listed with.
GpuLoad load_for(Arena& arena, const LeaseRequest& request, const Gpu& gpu);

// What the listed processes of a lease use: its own process, and those that descend from it. Nothing if its
// processes cannot be told from the others.
std::optional<uint64_t> memory_used_by(const Details& lease, const GpuLoad& load);

// Fills in what the leases on a GPU mean for a request: whether it has neighbours there, and whether it must
// keep away from them. The claim with `own_id` is left out.
void add_neighbours(const LeaseRequest& request, const Ledger& ledger, const Uuid& uuid, uint64_t own_id,
                    Availability& gpu);
// The same for the memory that is promised, on a GPU whose load is known.
void add_promised_memory(const LeaseRequest& request, const Ledger& ledger, const Uuid& uuid, uint64_t own_id,
                         Availability& gpu);
// The same for work without a lease. That of this process and of its ancestors does not count.
void add_unleased_work(Arena& arena, const LeaseRequest& request, const Ledger& ledger, const Gpu& card,
                       Availability& gpu);

}  // namespace gpushim::lease
