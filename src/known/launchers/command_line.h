// How many ranks a launcher's command line asks for on one node.
#pragma once

#include "model/launcher.h"

namespace gpushim {

// Also for `accelerate launch`, which starts torchrun's workers.
RankCount torchrun_workers(Arena& arena, const Context& context);
// False where the command line leaves any doubt.
bool torchrun_has_one_node(const Context& context);
RankCount deepspeed_workers(Arena& arena, const Context& context);
// For mpirun and its kin, horovodrun among them.
RankCount mpi_ranks(Arena& arena, const Context& context);

}  // namespace gpushim
