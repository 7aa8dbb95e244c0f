// Whose the memory on a GPU is.
#pragma once

#include "lease/claims/ledger.h"
#include "lease/files/directory.h"
#include "lease/rules/lease_choice.h"

namespace gpushim::lease {

// What the listed processes of a lease use: its own process, and those that descend from it. Nothing if its
// pid means nothing here.
std::optional<uint64_t> memory_used_by(const Details& lease, const GpuLoad& load);

// Fills in the memory that is promised and that of unleased work, for a GPU whose load is known. The claim
// with `own_id` is left out.
void add_memory_use(const LeaseRequest& request, const Ledger& ledger, const Uuid& uuid, uint64_t own_id,
                    Availability& gpu);

}  // namespace gpushim::lease
