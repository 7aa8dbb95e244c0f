// Assignments that involve the lease directory. This is where settings become a request for a lease.
#pragma once

#include "decide/choose/leases.h"

namespace gpushim {

// wants_lease(facts) must hold.
Assignment lease_gpus(Arena& arena, const Facts& facts, Leases& leases);
// For an assignment with an inherited lease. The result is a refusal if that has ended and its GPU is taken.
Assignment rejoin_lease(Arena& arena, const Facts& facts, Leases& leases, Assignment assignment);

}  // namespace gpushim
