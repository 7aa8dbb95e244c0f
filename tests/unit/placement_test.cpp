#include "decide/choose/rank_map.h"

#include <algorithm>

#include "family.h"
#include "seeded.h"

namespace gpushim {
namespace {

// How many ranks land on each GPU.
std::vector<int> loads(const Placement& placement, int ranks) {
  HeapArena arena;
  std::vector<int> load(placement.pool_size);
  for (int rank = 0; rank < ranks; ++rank) {
    const Result<Span<int>> placed = place_rank(arena, placement, rank);
    EXPECT_EQ(count_of(*placed), placement.gpus);
    for (const int position : *placed) ++load.at(position);  // throws outside the pool
  }
  return load;
}

TEST(Placement, InsideThePoolDistinctWhileItCanBeAndEvenOtherwise) {
  for_seeds(5000, [](Draw& draw) {
    Placement placement;
    placement.pool_size = draw.between(1, 64);
    placement.gpus = draw.between(0, 1) == 0 ? 1 : draw.between(1, placement.pool_size);
    placement.map = draw.between(0, 1) == 0 ? Map::block : Map::cyclic;
    const int ranks = draw.between(1, 200);
    placement.local_size = draw.between(0, 3) == 0 ? 0 : ranks;
    std::vector<int> load = loads(placement, ranks);
    load.resize(static_cast<size_t>(placement.groups()) * placement.gpus);
    const auto [least, most] = std::minmax_element(load.begin(), load.end());
    EXPECT_LE(*most - *least, 1);
    EXPECT_EQ(*most == 1, ranks * placement.gpus <= placement.pool_size);
    EXPECT_EQ(placement.is_crowded(ranks - 1), *most > 1);
  });
}

TEST(Placement, SplitLeavesLessThanAGpuForEachRank) {
  for_seeds(2000, [](Draw& draw) {
    const int pool = draw.between(1, 64);
    const int ranks = draw.between(1, pool);
    const std::vector<int> load = loads({pool, ranks, even_split(pool, ranks), Map::block, {}}, ranks);
    EXPECT_EQ(*std::max_element(load.begin(), load.end()), 1);
    EXPECT_LT(std::count(load.begin(), load.end(), 0), ranks);
  });
}

TEST(Placement, AListGivesEachRankItsPositionsOrAFault) {
  const struct {
    const char* list;
    int gpus;
    int rank;
    std::vector<int> positions;
    string_view fault = {};
  } cases[] = {
      {"3,2,1,0", 1, 1, {2}},
      {"3-0", 2, 1, {1, 0}},
      {"0 0 1 1", 1, 1, {0}},
      {"0,1", 1, 2, {}, "map-too-short"},
      {"0,1,2", 2, 1, {}, "map-too-short"},
      {"0,4", 1, 1, {}, "map-outside-pool"},
      {"1,1", 2, 0, {}, "map-repeats"},
  };
  HeapArena arena;
  for (const auto& [list, gpus, rank, positions, fault] : cases) {
    const Result<Span<int>> placed = place_rank(arena, {4, 0, gpus, Map::list, list}, rank);
    EXPECT_EQ(to_vector(*placed), positions) << list;
    EXPECT_EQ(placed.error().code, fault) << list;
  }
}

}  // namespace
}  // namespace gpushim
