// Open MPI, whose mpirun needs help to carry gpushim to other nodes.
#pragma once

#include "model/launcher.h"

namespace gpushim::open_mpi {

int ranks_before(const Environment& environment, int rank);
void set_up(Arena& arena, const Context& context, const LauncherSetup& setup);

}  // namespace gpushim::open_mpi
