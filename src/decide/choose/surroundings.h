// --cpu-bind closest and --nic closest: the CPUs and the network ports that follow from a rank's GPUs.
#pragma once

#include "decide/choose/assignment.h"
#include "decide/choose/locality.h"

namespace gpushim {

Locality locality_of(Arena& arena, const Facts& facts);

// Whether a rank has either to work out. A launcher has not, because its ranks do, each for its own GPU.
bool wants_surroundings(const Facts& facts);

// `gpus_of_ranks` has the positions of each rank of the launch, among which this one is at its number modulo
// their count. It is empty where the scheduler chose the GPUs, so that the other ranks' are unknown.
Assignment with_surroundings(Arena& arena, const Facts& facts, const Rank& rank, Assignment assignment,
                             Span<Span<int>> gpus_of_ranks);

}  // namespace gpushim
