#include "decide/choose/rank_map.h"

#include <cassert>

#include "model/index_ranges.h"
#include "model/pool.h"

namespace gpushim {
namespace {

Placed place_by_list(Arena& arena, const Placement& placement, int rank) {
  int64_t to_skip = int64_t{rank} * placement.gpus;
  List<int> positions(arena);
  PlacementFault fault = PlacementFault::list_too_short;
  for_each_item(placement.list, [&](const ListItem& item) {
    if (to_skip > 0) {
      to_skip -= item.is_dash() ? placement.gpus : 1;  // one dash is all of its rank's entry
      return true;
    }
    if (item.is_dash()) {
      if (positions.empty()) fault = PlacementFault::none;
      return false;
    }
    const bool repeated = contains(positions, item.index);
    positions.push(item.index);
    if (repeated) {
      fault = PlacementFault::position_repeated;
    } else if (item.index >= placement.pool_size) {
      fault = PlacementFault::position_outside_pool;
    } else if (count_of(positions) == placement.gpus) {
      fault = PlacementFault::none;
    }
    return fault == PlacementFault::list_too_short;
  });
  return {positions, fault};
}

}  // namespace

int even_split(int pool_size, int local_size) {
  return local_size > 0 && local_size <= pool_size ? pool_size / local_size : 1;
}

int Placement::group_in_order(int rank) const {
  assert(groups() > 0 && rank >= 0);
  const bool neighbours_pair_up = map != Map::cyclic && local_size > groups() && rank < local_size;
  return neighbours_pair_up ? static_cast<int>(int64_t{rank} * groups() / local_size) : rank % groups();
}

Placed place_rank(Arena& arena, const Placement& placement, int rank) {
  if (placement.map == Map::list) return place_by_list(arena, placement, rank);
  return {consecutive_positions(arena, placement.group_in_order(rank) * placement.gpus, placement.gpus)};
}

}  // namespace gpushim
