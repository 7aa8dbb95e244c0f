// The file in which a launch says which GPUs it has chosen. Other launches and new leases prefer to keep off
// them. It claims nothing.
#pragma once

#include "lease/files/directory.h"
#include "model/rendezvous.h"

namespace gpushim::lease {

struct LaunchQuestion {
  string_view rank_variable;
  bool has_size;
  Span<PoolEntry> pool;
  const LaunchChooser& chooser;
  bool minds_leases;        // false where they say nothing about this launch, as inside one of them
  bool minds_own_ranks;     // false where they may be this launch's
  bool has_asked_identity;  // so an entry that has no UUID will never get one
};

// Reads the launch's choice, and makes it if this rank is the first.
LaunchGpus agree_on_gpus(Arena& arena, const Directory& directory, const LaunchQuestion& question);
// What a new launch would choose now. It writes nothing.
LaunchGpus preview_gpus(Arena& arena, const Directory& directory, const LaunchQuestion& question);

// For each position of the pool, how many running launches have chosen it, other than those of
// `own_launcher`. `names` are from a listing of the directory.
Span<int> count_launches_on(Arena& arena, const Directory& directory, Span<string_view> names,
                            Span<PoolEntry> pool, uint64_t own_launcher = 0);

}  // namespace gpushim::lease
