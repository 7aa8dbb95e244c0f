#include "decide/choose/rank_map.h"

#include <cassert>

#include "base/catalogue.h"
#include "model/index_ranges.h"
#include "model/pool.h"

namespace gpushim {
namespace {

Result<Span<int>> place_by_list(Arena& arena, const Placement& placement, int rank) {
  int64_t to_skip = int64_t{rank} * placement.gpus;
  List<int> positions(arena);
  bool is_complete = false;
  Diagnostic fault;
  for_each_item(placement.list, [&](const ListItem& item) {
    if (to_skip > 0) {
      to_skip -= item.is_dash() ? placement.gpus : 1;  // one dash is all of its rank's entry
      return true;
    }
    if (item.is_dash()) {
      is_complete = positions.empty();
      return false;
    }
    if (contains(positions, item.index)) fault = diagnose(arena, msg::kMapRepeats, {placement.list, rank});
    if (item.index >= placement.pool_size)
      fault = diagnose(arena, msg::kMapOutsidePool,
                       {placement.list, item.index, placement.pool, placement.pool_size - 1});
    positions.push(item.index);
    is_complete = count_of(positions) == placement.gpus;
    return !is_complete && !fault;
  });
  if (fault) return fault;
  if (!is_complete) return diagnose(arena, msg::kMapTooShort, {placement.list, rank, placement.gpus});
  return Span<int>(positions);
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

Result<Span<int>> place_rank(Arena& arena, const Placement& placement, int rank) {
  if (placement.map == Map::list) return place_by_list(arena, placement, rank);
  return consecutive_positions(arena, placement.group_in_order(rank) * placement.gpus, placement.gpus);
}

}  // namespace gpushim
