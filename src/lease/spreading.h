// --unranked spread, inside a lease or a hold: the GPU that the fewest of the job's processes use.
#pragma once

#include "lease/claims/lease.h"
#include "lease/files/request.h"

namespace gpushim::lease {

// It is never busy, because the GPUs are the job's already. With a `lease`, it claims the one that it chose.
Grant take_least_used(Arena& arena, const Directory& directory, const Request& request, Lease* lease);

}  // namespace gpushim::lease
