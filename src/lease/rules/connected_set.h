// Which of several equally good GPUs a lease takes: those that are best connected to each other.
#pragma once

#include "base/arena.h"
#include "model/lease_request.h"

namespace gpushim {

// What joins two GPUs.
struct Connection {
  int direct_links = 0;    // such as NVLink
  int common_bridges = 0;  // there are some if both are behind one PCI switch
  bool same_socket = false;
  bool same_numa_node = false;

  // Summed over a set of up to eight GPUs, each kind still outweighs all of those below it.
  int score() const {
    return 10'000 * direct_links + (common_bridges > 0 ? 100 + std::min(common_bridges, 9) : 0) +
           (same_socket ? 2 : 0) + (same_numa_node ? 1 : 0);
  }
};

// Adds `count` of the `candidates` to `chosen`, so that the set's pairs have the highest total score. Among
// such sets it takes the one that is least tied to the other `free` GPUs, which leaves the best sets whole
// for later jobs, and then the earliest candidates.
//
// It tries every set where there are at most 20,000, which holds for up to 16 candidates. Otherwise it grows
// a set from each candidate.
void add_connected_set(Arena& arena, const Links& links, Span<int> candidates, Span<int> free, int count,
                       List<int>& chosen);

}  // namespace gpushim
