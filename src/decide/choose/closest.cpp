#include "decide/choose/closest.h"

#include <algorithm>

namespace gpushim {
namespace {

// This is the assignment problem, solved by adding one rank at a time.
//
// A new rank may take any group. If it takes a full one, a rank that is there moves on to another group,
// where it may displace a third, and so on until the chain ends in one of the least used groups. Of all such
// chains the cheapest is taken. If the matching was the best possible before, it is again afterwards. The
// chains are found as shortest paths between groups, by Bellman and Ford's method, because a move can lower
// the cost.
class Matching {
 public:
  Matching(Arena& arena, const Placement& placement, const Locality& locality)
      : arena_(arena),
        placement_(placement),
        locality_(locality),
        placed_(arena),
        costs_(arena),
        loads_(arena),
        chains_(arena) {
    loads_.resize(placement.groups());
    chains_.resize(placement.groups());
  }

  void add(const Pinning& pinning, bool may_move_others) {
    const int newcomer = count_of(placed_);
    add_costs(pinning);
    placed_.push({pinning.rank, kNoGroup});
    if (arena_.exhausted()) return;
    for (int group = 0; group < groups(); ++group) chains_[group] = {cost(newcomer, group), newcomer};
    for (bool improves = may_move_others; improves;) improves = extend_chains(newcomer);
    int group = cheapest_of_least_used();
    ++loads_[group];
    while (group != kNoGroup) std::swap(group, placed_[chains_[group].last_mover].group);
  }

  Span<RankPlacement> placed() const { return arena_.exhausted() ? Span<RankPlacement>() : placed_; }

 private:
  static constexpr int kNoGroup = -1;

  // The cheapest known way to place the newcomer that leaves one more rank in a group.
  struct Chain {
    int64_t cost;
    int last_mover;  // the rank that moves into that group
  };

  int groups() const { return placement_.groups(); }
  int64_t cost(int member, int group) const { return costs_[static_cast<size_t>(member) * groups() + group]; }

  // One step of distance outweighs all the ranks' departures from block. Those are squared, which keeps
  // equally near GPUs in the order of the ranks.
  void add_costs(const Pinning& pinning) {
    constexpr int64_t kWeightOfDistance = int64_t{1} << 32;
    const Span<int> distances =
        distances_to_gpus(arena_, locality_, CpuSet::from_list(pinning.cpus).value_or(CpuSet()));
    for (int group = 0; group < groups() && !arena_.exhausted(); ++group) {
      int64_t distance = 0;
      for (int gpu = 0; gpu < placement_.gpus; ++gpu) distance += distances[group * placement_.gpus + gpu];
      const int64_t departure = group - placement_.group_in_order(pinning.rank);
      costs_.push(distance * kWeightOfDistance + departure * departure);
    }
  }

  // Tries one more move at the end of each chain. Returns whether that made any cheaper.
  bool extend_chains(int count) {
    bool is_improved = false;
    for (int member = 0; member < count; ++member) {
      const int from = placed_[member].group;
      for (int to = 0; to < groups(); ++to) {
        const int64_t extended = chains_[from].cost - cost(member, from) + cost(member, to);
        if (extended >= chains_[to].cost) continue;
        chains_[to] = {extended, member};
        is_improved = true;
      }
    }
    return is_improved;
  }

  int cheapest_of_least_used() const {
    int best = 0;
    for (int group = 1; group < groups(); ++group) {
      if (std::pair(loads_[group], chains_[group].cost) < std::pair(loads_[best], chains_[best].cost))
        best = group;
    }
    return best;
  }

  Arena& arena_;
  const Placement& placement_;
  const Locality& locality_;
  List<RankPlacement> placed_;
  List<int64_t> costs_;  // for each rank, of each group
  List<int> loads_;      // for each group
  List<Chain> chains_;   // likewise
};

}  // namespace

Span<RankPlacement> place_closest(Arena& arena, const Placement& placement, const Locality& locality,
                                  const Rendezvous& rendezvous) {
  const List<Pinning> by_rank(arena, rendezvous.on_time);
  std::ranges::sort(by_rank, {}, &Pinning::rank);
  Matching matching(arena, placement, locality);
  for (const Pinning& pinning : by_rank) matching.add(pinning, true);
  for (const Pinning& pinning : rendezvous.late) matching.add(pinning, false);
  return matching.placed();
}

Span<Pinning> published_pinnings(Arena& arena, string_view masks, int size, int rank, Span<int> cpus) {
  List<Pinning> pinnings(arena);
  for (int other = 0; other < size; ++other) {
    const std::optional<CpuSet> theirs = CpuSet::from_mask(take_until(masks, ','));
    if (!theirs || (other == rank && theirs != CpuSet(cpus))) return {};
    pinnings.push({other, describe_cpus(arena, theirs->ids(arena))});
  }
  return pinnings;
}

}  // namespace gpushim
