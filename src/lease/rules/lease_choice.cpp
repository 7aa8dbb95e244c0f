#include "lease/rules/lease_choice.h"

#include <algorithm>
#include <array>

#include "model/quantities.h"

namespace gpushim {
namespace {

// Lower is better. Last come GPUs that someone uses without a lease, by load. Before that it is the user's
// own reservation, then one that is kept for no waiter and that no launch has chosen. Parts of GPUs go on the
// fullest that has room, so that whole ones stay free, unless they `spread`. Among equals, the fastest.
std::array<int64_t, 9> cost(const Availability& gpu, bool spreads) {
  const bool busy = gpu.used_without_lease();
  return {busy ? 1 : 0,
          gpu.reserved ? 0 : 1,
          gpu.is_backfill ? 1 : 0,
          gpu.is_chosen_by_launch ? 1 : 0,
          gpu.has_neighbours == spreads ? 1 : 0,
          -static_cast<int64_t>(gpu.leased),
          busy ? static_cast<int64_t>(gpu.load.memory_used) : 0,
          busy ? gpu.load.utilization : 0,
          gpu.slowness};
}

// Takes the cheapest candidate `count` times, and the first in the pool among equals.
template <typename Cost>
List<int> take_cheapest(Arena& arena, int count, Span<int> candidates, Cost cost_of) {
  List<int> chosen(arena);
  if (count > count_of(candidates)) return chosen;
  while (count-- > 0) {
    int best = -1;
    for (const int position : candidates) {
      if (!contains(chosen, position) && (best < 0 || cost_of(position) < cost_of(best))) best = position;
    }
    chosen.push(best);
  }
  return chosen;
}

Span<int> ascending(const List<int>& positions) {
  std::sort(positions.begin(), positions.end());
  return positions;
}

}  // namespace

// A card of 40 GB is meant to hold four jobs of 10, although its driver keeps a little.
uint64_t Availability::memory_left(const LeaseRequest& request) const {
  const uint64_t free = load.memory_free + (request.memory > request.min_free ? memory_of_system : 0);
  return free - std::min(free, memory_promised);
}

// The cost settles as many GPUs as it can, and the links choose among those that cost the same as the last.
Span<int> choose_gpus(Arena& arena, const LeaseRequest& request, Span<Availability> gpus,
                      const Links& links) {
  List<int> candidates(arena);
  List<int> free(arena);
  for (int position = 0; position < count_of(gpus); ++position) {
    if (gpus[position].fits(request)) candidates.push(position);
    if (gpus[position].leased == 0) free.push(position);
  }
  const auto is_idle = [&](int position) {
    return !gpus[position].has_neighbours && !gpus[position].used_without_lease();
  };
  const bool spreads = request.memory > 0 && std::ranges::count_if(candidates, is_idle) > request.gpus;
  const auto cost_of = [&](int position) { return cost(gpus[position], spreads); };
  const List<int> cheapest = take_cheapest(arena, request.gpus, candidates, cost_of);
  if (cheapest.empty()) return {};
  const auto last_cost = cost_of(cheapest[cheapest.size() - 1]);
  List<int> chosen(arena);
  List<int> alike(arena);
  for (const int position : candidates) {
    if (cost_of(position) <= last_cost) (cost_of(position) < last_cost ? chosen : alike).push(position);
  }
  if (arena.exhausted()) return {};
  add_connected_set(arena, links, alike, free, request.gpus - count_of(chosen), chosen);
  return ascending(chosen);
}

Span<int> least_leased(Arena& arena, const LeaseRequest& request, Span<Availability> gpus,
                       Span<int> candidates) {
  List<int> with_memory(arena);
  for (const int position : candidates) {
    if (!gpus[position].lacks_memory(request)) with_memory.push(position);
  }
  return ascending(take_cheapest(arena, request.gpus, with_memory, [&](int position) {
    return std::pair(gpus[position].first_choices, gpus[position].leased);
  }));
}

}  // namespace gpushim
