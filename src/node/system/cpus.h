// The node's CPUs, and this process's place on them.
#pragma once

#include "base/topology.h"

namespace gpushim {

Topology read_topology(Arena& arena, string_view root, bool with_cores = true);
CpuSet allowed_cpus();
// Moves every thread of this process, and prefers that NUMA node's memory, unless it is -1. Returns 0 or
// -errno.
long move_to(Span<int> ids, int numa_id);

}  // namespace gpushim
