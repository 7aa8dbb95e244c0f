#include <algorithm>
#include <climits>

#include "decide/choose/closest.h"
#include "family.h"
#include "node_shapes.h"
#include "seeded.h"

namespace gpushim {
namespace {

// Each rank's first and last core.
using Cores = std::vector<std::pair<int, int>>;

struct Job {
  Shape shape;
  Cores cores;
  int gpus_each = 1;

  int ranks() const { return count_of(cores); }
  int groups() const { return shape.gpus() / gpus_each; }

  // The group of each rank, or -1. The ranks of `order` arrive so, and the first `on_time` of them in time.
  std::vector<int> seat(const std::vector<int>& order, size_t on_time) const {
    HeapArena arena;
    std::vector<Pinning> pinnings;
    pinnings.reserve(order.size());
    for (const int rank : order)
      pinnings.push_back(
          {rank, arena.concat(shape.cpu(cores[rank].first, 0), '-', shape.cpu(cores[rank].second, 0))});
    const Span<Pinning> all = pinnings;
    std::vector<int> seated(ranks(), -1);
    for (const RankPlacement& seat : place_closest(arena, {shape.gpus(), ranks(), gpus_each, Map::closest},
                                                   {topology_of(arena, shape), shape.gpu_numa},
                                                   {all.first(on_time), all.subspan(on_time)}))
      seated[seat.rank] = seat.group;
    return seated;
  }
  std::vector<int> in_order() const {
    HeapArena arena;
    return to_vector(consecutive_positions(arena, 0, ranks()));
  }
  std::vector<int> seat() const { return seat(in_order(), cores.size()); }

  // Worked out from the shape alone, and not from the product's Topology.
  int distance(int rank, int group) const {
    const auto socket_of = [&](int numa) { return numa * shape.sockets / shape.numa_nodes; };
    int sum = 0;
    for (int gpu = group * gpus_each; gpu < (group + 1) * gpus_each; ++gpu) {
      const int there = shape.gpu_numa[gpu];
      int least = INT_MAX;
      for (int numa = cores[rank].first / shape.cores_per_numa;
           numa <= cores[rank].second / shape.cores_per_numa; ++numa)
        least = std::min(least, numa == there ? 10 : socket_of(numa) == socket_of(there) ? 12 : 32);
      sum += least;
    }
    return sum;
  }
  int total_distance(const std::vector<int>& seated) const {
    int total = 0;
    for (int rank = 0; rank < ranks(); ++rank) total += distance(rank, seated[rank]);
    return total;
  }
  bool is_even(const std::vector<int>& seated) const {
    std::vector<int> loads(groups());
    for (const int group : seated) loads.at(std::max(group, 0)) += group >= 0 ? 1 : 0;
    return std::ranges::max(loads) - std::ranges::min(loads) <= 1;
  }

  // Tries every even matching that begins with `seated`.
  int least_distance(
      std::vector<int>& seated) const {  // NOLINT(misc-no-recursion): as deep as there are ranks
    if (count_of(seated) == ranks()) return is_even(seated) ? total_distance(seated) : INT_MAX;
    int least = INT_MAX;
    for (int group = 0; group < groups(); ++group) {
      if (std::ranges::count(seated, group) * groups() >= ranks()) continue;
      seated.push_back(group);
      least = std::min(least, least_distance(seated));
      seated.pop_back();
    }
    return least;
  }
};

Job draw_job(Draw& draw, int most_ranks) {
  Job job{all_shapes()[draw.between(0, count_of(all_shapes()) - 1)], {}, draw.between(1, 4) == 1 ? 2 : 1};
  if (draw.between(0, 2) == 0) {
    for (int& numa : job.shape.gpu_numa) numa = draw.between(0, job.shape.numa_nodes - 1);
  }
  for (int rank = draw.between(1, most_ranks); rank > 0; --rank) {
    const int first = draw.between(0, job.shape.cores() - 1);
    job.cores.emplace_back(first,
                           draw.between(0, 2) > 0 ? first : draw.between(first, job.shape.cores() - 1));
  }
  return job;
}

std::vector<int> shuffled(Draw& draw, std::vector<int> order) {
  for (int i = count_of(order) - 1; i > 0; --i) std::swap(order[i], order[draw.between(0, i)]);
  return order;
}

TEST(Closest, IsEvenAndAsNearAsBruteForceInAnyOrderOfArrival) {
  for_seeds(600, [](Draw& draw) {
    const Job job = draw_job(draw, 7);
    const std::vector<int> seated = job.seat();
    std::vector<int> none;
    EXPECT_TRUE(job.is_even(seated));
    EXPECT_EQ(job.total_distance(seated), job.least_distance(none));
    EXPECT_EQ(job.seat(shuffled(draw, job.in_order()), job.cores.size()), seated);
  });
}

TEST(Closest, ALateRankMovesNobodyAndTakesTheNearestOfTheLeastUsed) {
  for_seeds(300, [](Draw& draw) {
    const Job job = draw_job(draw, 20);
    const std::vector<int> order = shuffled(draw, job.in_order());
    const int on_time = draw.between(1, job.ranks());
    std::vector<int> before = job.seat({order.begin(), order.begin() + on_time}, on_time);
    for (int arrived = on_time + 1; arrived <= job.ranks(); ++arrived) {
      const std::vector<int> after = job.seat({order.begin(), order.begin() + arrived}, on_time);
      const int rank = order[arrived - 1];
      for (int group = 0; group < job.groups(); ++group) {
        EXPECT_LE(std::pair(std::ranges::count(before, after[rank]), job.distance(rank, after[rank])),
                  std::pair(std::ranges::count(before, group), job.distance(rank, group)));
      }
      before[rank] = after[rank];
      EXPECT_EQ(after, before);
      EXPECT_TRUE(job.is_even(after));
    }
  });
}

TEST(Closest, EquallyNearGpusGoInTheOrderOfTheRanks) {
  Job job{dgx_a100(), {}};
  for (const int core : {48, 56, 16, 24, 112, 120, 80, 88}) job.cores.emplace_back(core, core);
  EXPECT_EQ(job.seat(), job.in_order());
  std::ranges::reverse(job.cores);
  EXPECT_EQ(job.seat(), (std::vector{6, 7, 4, 5, 2, 3, 0, 1}));
}

TEST(Closest, UnpinnedRanksArePlacedAsByBlock) {
  for (int ranks = 1; ranks <= 20; ++ranks) {
    const std::vector<int> seated = Job{dgx_a100(), Cores(ranks, {2, 127})}.seat();
    for (int rank = 0; rank < ranks; ++rank) EXPECT_EQ(seated[rank], ranks > 8 ? rank * 8 / ranks : rank);
  }
}

TEST(Closest, EvenWithMoreRanksThanCores) {
  Job job{dgx_a100(), {}};
  for (int rank = 0; rank < 300; ++rank) job.cores.emplace_back(rank % 128, rank % 128);
  EXPECT_TRUE(job.is_even(job.seat()));
}

TEST(Closest, StopsWhereverMemoryRunsOut) {
  static int blocks_left;
  struct ScarceArena : Arena {
    ScarceArena() : Arena([](size_t size) { return --blocks_left < 0 ? nullptr : std::malloc(size); }, 0) {}
    ~ScarceArena() {
      release([](void* block, size_t) { std::free(block); });
    }
  };
  HeapArena plenty;
  const Shape shape = polaris();
  const Locality locality{topology_of(plenty, shape), shape.gpu_numa};
  const Pinning pinnings[] = {{0, "27"}, {1, "26"}, {2, "3"}};
  bool ran_out = true;
  for (int blocks = 0; ran_out; ++blocks) {
    blocks_left = blocks;
    ScarceArena arena;
    const Span<RankPlacement> seats = place_closest(arena, {4, 3, 1, Map::closest}, locality, {pinnings});
    ran_out = arena.exhausted();
    EXPECT_EQ(seats.size(), ran_out ? 0U : 3U) << blocks;
  }
}

TEST(CpuSlice, DividesOnlyTheAllowedCoresOfOneNode) {
  HeapArena arena;
  const Span<int> allowed = CpuSet::from_list("0-9,12-13,20").value_or(CpuSet()).ids(arena);
  const auto slice = [&](int numa, int number, int slices) {
    return describe_cpus(arena,
                         slice_of_cpus(arena, topology_of(arena, polaris()), allowed, numa, number, slices));
  };
  EXPECT_EQ(slice(1, 0, 2), "8-9");
  EXPECT_EQ(slice(1, 1, 2), "12-13");
  EXPECT_EQ(slice(2, 2, 3), "20");
  EXPECT_EQ(slice(3, 0, 1), "");
}

}  // namespace
}  // namespace gpushim
