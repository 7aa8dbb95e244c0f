// Reads what the waiters who go first must be left. lease/rules/promises.h has the rules.
#pragma once

#include "lease/claims/ledger.h"
#include "lease/files/directory.h"
#include "lease/queue/ticket.h"
#include "lease/rules/promises.h"

namespace gpushim::lease {

// `ledger` has all the directory's claims. Without a ticket of its own, a request comes after every waiter.
Span<Promise> read_promises(Arena& arena, const Directory& directory, const LeaseRequest& request,
                            const Ledger& ledger, const TicketName& own, Sweeper* sweeper);

}  // namespace gpushim::lease
