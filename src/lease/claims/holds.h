// The GPUs that `gpushim acquire` or gpu_lock holds for a process, or for a script that started it.
#pragma once

#include "lease/files/directory.h"

namespace gpushim::lease {

// A hold takes the tag of one that its process or an ancestor has already, so a family's holds have one tag
// as a rule. If they have several, the nearest holder's count.
Holds find_holds(Arena& arena, const Directory& directory, Span<PoolEntry> pool, int pid);
// Only their positions in the pool. Where the user holds nothing, this reads nothing from /proc.
Span<int> find_held_positions(Arena& arena, const Directory& directory, Span<PoolEntry> pool, int pid);

}  // namespace gpushim::lease
