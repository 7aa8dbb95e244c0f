// The three points at which a round can learn that it was misled. Each function returns the round's evidence,
// with whatever is new added.
//
// Nearly all of it is about one fault: a card that the kernel lists and the driver skips, because it is dead,
// excluded, or partitioned into nothing. Every later card's number then moves down by one, and the last
// number names no GPU. Only the vendor's monitor can tell beforehand, and it takes longer to start than the
// driver. So a rank first starts the driver, wherever it can recover from a surprise.
#pragma once

#include "decide/check/driver_check.h"
#include "decide/choose/leases.h"

namespace gpushim {

// Whether the inherited saved assignment holds, although it seems not to, or the reverse.
Evidence learn_from_saved(Arena& arena, const Facts& facts, Leases& leases);
// Whether every card must be checked before the process can be given this assignment.
Evidence learn_from_assignment(const Facts& facts, const Assignment& assignment);
// Whether a card that the driver skips could explain its answer.
Evidence learn_from_driver(const Facts& facts, const Assignment& assignment, const DriverAnswer& answer,
                           const DriverCheck& check);

}  // namespace gpushim
