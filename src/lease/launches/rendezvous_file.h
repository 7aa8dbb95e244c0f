// The file in which the ranks of one launch tell each other their CPUs.
#pragma once

#include "lease/files/directory.h"
#include "model/rendezvous.h"

namespace gpushim::lease {

// Waits until all the ranks have arrived, and for a second at most. A rank that has been here before keeps
// the CPUs that it came with then.
Rendezvous meet(Arena& arena, const Directory& directory, const Arrival& arrival);

}  // namespace gpushim::lease
