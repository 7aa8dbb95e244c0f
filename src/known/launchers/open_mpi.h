// Open MPI, whose mpirun needs help to carry gpushim to other nodes.
#pragma once

#include "model/launcher.h"

namespace gpushim::open_mpi {

int ranks_before(const Environment& environment, int rank);
void hand_over(Arena& arena, const Context& context, const Handover& handover);

}  // namespace gpushim::open_mpi
