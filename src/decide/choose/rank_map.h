// --map: which positions of a pool a rank gets. It depends on nothing but its arguments, so ranks agree
// without talking to each other.
#pragma once

#include "model/settings.h"

namespace gpushim {

struct Placement {
  int pool_size = 0;
  int local_size = 0;  // 0: unknown
  int gpus = 1;        // for each rank; at most pool_size
  Map map = Map::block;
  string_view list = {};  // for Map::list
  string_view pool = {};  // as it is spelled, for messages

  // How many ranks can have GPUs of their own.
  int groups() const { return pool_size / gpus; }
  // The group that Map::cyclic gives a rank, or under any other map the one that Map::block does.
  int group_in_order(int rank) const;
  // Whether there are more ranks than groups, as far as this rank can tell.
  bool is_crowded(int rank) const { return (local_size > 0 ? local_size : rank + 1) > groups(); }
};

// What `--gpus split` gives each of `local_size` ranks.
int even_split(int pool_size, int local_size);
// None for a dash in the list. Map::closest is placed as Map::block here; see closest.h.
Result<Span<int>> place_rank(Arena& arena, const Placement& placement, int rank);

}  // namespace gpushim
