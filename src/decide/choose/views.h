// The order in which a process sees GPUs. Each function returns positions of the pool.
#pragma once

#include "decide/choose/rank_map.h"
#include "model/pool.h"

namespace gpushim {

// The view `first`: the assigned GPUs, and then the rest of the pool.
Span<int> own_first(Arena& arena, Span<int> assigned, int pool_size);

// The view `rank`: the whole pool, with each rank's GPUs at the position of its rank.
class RankOrder {
 public:
  RankOrder(Arena& arena, const Placement& placement);

  // Where this rank's first GPU must be.
  int slot_of(int rank) const { return rank % placement_.groups() * placement_.gpus; }
  // Returns false if an earlier rank has put another GPU there, or one of these elsewhere.
  bool put(int rank, Span<int> positions);
  // Fills the places that no rank took with the GPUs that are left.
  Span<int> finish();

 private:
  Arena& arena_;
  const Placement& placement_;
  List<int> order_;
};

// Orders a lease for the view `rank`, so that a GPU whose number is below the count is at that position. Then
// a script that writes 0 and 1, and one that hands out the entries that it was given, are both right.
Span<int> numbers_in_place(Arena& arena, const Pool& pool, Span<int> leased);

}  // namespace gpushim
