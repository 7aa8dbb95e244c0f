#include "decide/choose/launch_gpus.h"
#include <tuple>

namespace gpushim {

Locality within(Arena& arena, Locality locality, Span<int> positions) {
  List<int> gpu_numa(arena);
  for (const int position : positions) gpu_numa.push(locality.gpu_numa[position]);
  locality.gpu_numa = gpu_numa;
  return locality;
}

Span<int> LeastWantedGpus::nearest_among(Span<int> candidates) const {
  Placement placement = placement_;
  placement.pool_size = count_of(candidates);
  List<int> nearest(arena_);
  for (const RankPlacement& placed :
       place_closest(arena_, placement, within(arena_, locality_, candidates), {pinnings_}))
    nearest.append(candidates.subspan(static_cast<size_t>(placed.group) * placement.gpus, placement.gpus));
  return nearest;
}

// The least wanted GPUs come first. Where more of them are equally good than the launch needs, pinned ranks
// decide.
Span<int> LeastWantedGpus::choose(Span<int> loads) const {
  List<int> order(arena_);
  for (int position = 0; position < count_of(loads); ++position) {
    if (loads[position] != kLeasedByOtherUser) order.push(position);
  }
  std::ranges::sort(order, {}, [&](int position) { return std::pair(loads[position], position); });
  const auto best = static_cast<int>(
      std::ranges::count_if(order, [&](int position) { return loads[position] == loads[order[0]]; }));
  if (pinnings_.empty() || best <= needed_) return order;
  const Span<int> nearest = nearest_among(Span<int>(order).first(best));
  std::ranges::sort(order, {}, [&](int position) {
    return std::tuple(!contains(nearest, position), loads[position], position);
  });
  return order;
}

}  // namespace gpushim
