#include "lease/rules/connected_set.h"

#include <bit>
#include <vector>

#include "family.h"
#include "lease/rules/lease_choice.h"
#include "seeded.h"

namespace gpushim {
namespace {

template <typename Connect>
std::vector<int> scores_of(int gpus, Connect connect) {
  std::vector<int> scores(static_cast<size_t>(gpus) * gpus);
  for (int a = 0; a < gpus; ++a) {
    for (int b = 0; b < a; ++b) scores[a * gpus + b] = scores[b * gpus + a] = connect(a, b).score();
  }
  return scores;
}

// The score within the set, and then the negated score between it and the free GPUs that it leaves.
std::pair<int, int> merit_of(const Links& links, unsigned set, unsigned free) {
  std::pair<int, int> merit;
  for (int a = 0; a < links.gpus; ++a) {
    for (int b = 0; b < links.gpus && (set >> a & 1) != 0; ++b) {
      if ((set >> b & 1) != 0) merit.first += links.between(a, b);
      if (((free & ~set) >> b & 1) != 0) merit.second -= links.between(a, b);
    }
  }
  return merit;
}

TEST(ConnectedSet, IsAsGoodAsBruteForceFinds) {
  for_seeds(1000, [](Draw& draw) {
    const int gpus = draw.between(3, 10);
    const std::vector<int> scores = scores_of(gpus, [&](int a, int b) {
      return Connection{draw.between(0, 3) == 0 ? draw.between(1, 2) : 0, a / 2 == b / 2 ? 2 : 0,
                        a / 4 == b / 4};
    });
    const Links links{gpus, scores};
    const auto free = static_cast<unsigned>(draw.between(1, (1 << gpus) - 1));
    const int count = draw.between(1, std::popcount(free));
    std::vector<Availability> pool(gpus);
    for (int gpu = 0; gpu < gpus; ++gpu) pool[gpu].leased = (free >> gpu & 1) != 0 ? 0 : kWholeGpu;
    HeapArena arena;
    unsigned chosen = 0;
    for (const int gpu : choose_gpus(arena, {count}, pool, links)) chosen |= 1U << gpu;
    ASSERT_TRUE(std::popcount(chosen) == count && (chosen & ~free) == 0);
    for (unsigned set = free; set != 0; set = (set - 1) & free) {
      if (std::popcount(set) != count) continue;
      ASSERT_GE(merit_of(links, chosen, free), merit_of(links, set, free));
    }
  });
}

TEST(ConnectedSet, FindsWholeBoardsAmong64Gpus) {
  const std::vector<int> scores = scores_of(64, [](int a, int b) {
    return Connection{a % 8 == b % 8 ? 12 : 0, 0, a / 32 == b / 32};
  });
  std::vector<Availability> pool(64);
  for (const int taken : {0, 9, 18, 59}) pool[taken].leased = kWholeGpu;
  HeapArena arena;
  EXPECT_EQ(to_vector(choose_gpus(arena, {8}, pool, {64, scores})),
            (std::vector{4, 12, 20, 28, 36, 44, 52, 60}));
  for (const int gpu : choose_gpus(arena, {32}, pool, {64, scores})) EXPECT_GE(gpu % 8, 4);
  EXPECT_LT(choose_gpus(arena, {1}, pool, {64, scores})[0] % 8, 4) << "a small job takes from a broken board";
}

}  // namespace
}  // namespace gpushim
