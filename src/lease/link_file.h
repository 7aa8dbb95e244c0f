// The links between a node's GPUs. They last until the node restarts, so they are kept in the lease
// directory.
#pragma once

#include "lease/files/directory.h"

namespace gpushim::lease {

// By position in `pool`, whose GPUs are among `gpus`. With `keeps`, links that had to be measured are saved.
Links links_of(Arena& arena, const Directory& directory, string_view root, Span<Gpu> gpus,
               Span<PoolEntry> pool, const Monitor& monitor, bool keeps);

}  // namespace gpushim::lease
