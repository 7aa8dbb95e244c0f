// --map closest: which group of GPUs each rank of a rendezvous gets.
#pragma once

#include "decide/choose/locality.h"
#include "decide/choose/rank_map.h"
#include "model/rendezvous.h"

namespace gpushim {

struct RankPlacement {
  int rank;
  int group;
};

// The groups' loads differ by one at most. Within that, the ranks that were on time are as near to their GPUs
// as they can be in sum, whatever the order in which they came. Each late rank then takes the nearest of the
// least used groups. Among equals, ranks keep as near as they can to where --map block puts them.
// The locality must have nearer GPUs. The result is empty when memory has run out.
Span<RankPlacement> place_closest(Arena& arena, const Placement& placement, const Locality& locality,
                                  const Rendezvous& rendezvous);

// Every rank's CPUs, from a launcher's masks in hex with commas between. Empty unless there is a mask for
// each of `size` ranks, and `rank` still has the CPUs of its own.
Span<Pinning> published_pinnings(Arena& arena, string_view masks, int size, int rank, Span<int> cpus);

}  // namespace gpushim
