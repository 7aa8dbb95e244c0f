// Queues for a lease.
#pragma once

#include "lease/taking.h"

namespace gpushim::lease {

// Takes the lease at once if it can, and else waits for as long as the request allows.
Grant take_or_wait(Arena& arena, const Directory& directory, const LeaseRequest& request, Lease& lease);

}  // namespace gpushim::lease
