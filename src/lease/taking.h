// Serves a request from the lease directory, and says why not where it cannot. Nothing here uses the dynamic
// loader.
#pragma once

#include "lease/attempt.h"

namespace gpushim::lease {

// Queues if the request allows it.
Grant take(Arena& arena, const Directory& directory, const LeaseRequest& request, Lease& lease);
// What take() would answer now, without waiting. It changes nothing.
Grant preview(Arena& arena, const Directory& directory, const LeaseRequest& request);

// The same, for a process that goes without a lease because it cannot write to the directory.
Grant find_unheld(Arena& arena, const Directory& directory, const LeaseRequest& request);

// One try at the request's from_holds(). Nothing if the rest of its pool should be tried. Without a `lease`,
// it changes nothing.
std::optional<Grant> take_from_holds(Arena& arena, const Directory& directory, const LeaseRequest& request,
                                     const TicketName& own_ticket, Lease* lease);

// The answer to a request that has come to `result`. It is copied into `arena`, so it outlives the attempt.
Grant conclude(Arena& arena, const Directory& directory, const LeaseRequest& request, Attempt& attempt,
               LeaseResult result);
// `error` is a negated errno.
Grant cannot_store(Arena& arena, const Directory& directory, long error);

// Takes the lease at once if it can, and else waits for as long as the request allows.
Grant take_or_wait(Arena& arena, const Directory& directory, const LeaseRequest& request, Lease& lease);

}  // namespace gpushim::lease
