// The assignment of a process that has a rank.
#pragma once

#include "decide/choose/assignment.h"

namespace gpushim {

// The plan's action must be Action::place, and the pool must not have stopped.
Assignment place_by_rank(Arena& arena, const Facts& facts, const Rank& rank, Leases& leases);

}  // namespace gpushim
