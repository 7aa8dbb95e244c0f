#include "lease/rules/turns.h"

#include <gtest/gtest.h>

#include <utility>
#include <vector>

#include "base/gpu.h"
#include "heap_arena.h"
#include "seeded.h"

namespace gpushim {
namespace {

// The waiters' indexes, in the order that they work out one by one. Two who disagree leave a -1.
std::vector<int> order_of_service(const std::vector<Waiter>& waiters) {
  HeapArena arena;
  std::vector<int> order(waiters.size(), -1);
  for (int own = 0; own < count_of(waiters); ++own) order[waiters_ahead_of(arena, waiters, own).size()] = own;
  return order;
}

TEST(Turns, Table) {
  constexpr uint64_t kOne = kWholeGpu;
  constexpr int64_t kLate = 1000;
  const struct {
    const char* name;
    std::vector<Waiter> waiters;
    std::vector<int> order;
  } cases[] = {
      {"one user, by arrival", {{1, 0, 5}, {1, 0, 5}, {1, 0, 5}}, {0, 1, 2}},
      {"whoever holds the fewest", {{1, 2 * kOne, kLate}, {2, kOne, kLate}, {3, 0, 9}}, {2, 1, 0}},
      {"a share counts as its part", {{1, kOne, kLate}, {2, kOne / 2, kLate}}, {1, 0}},
      {"a colleague passes a whole sweep", {{1, kOne, kLate}, {1, kOne, kLate}, {2, 0, 9}}, {2, 0, 1}},
      {"among equals, whoever has been due longest", {{1, 0, 9}, {2, 0, 5}}, {1, 0}},
      {"and then by arrival", {{1, kOne, kLate}, {2, kOne, kLate}}, {0, 1}},
      {"a user's later waiter never passes the earlier", {{1, 0, 9}, {2, 0, 7}, {1, 0, 5}}, {1, 0, 2}},
      {"an overdue waiter counts as holding none", {{1, 3 * kOne, 5, true}, {2, 0, 9}}, {0, 1}},
      {"but yields to one that was due before", {{1, 3 * kOne, 9, true}, {2, 0, 5}}, {1, 0}},
      {"and to its own user's earlier waiter", {{1, kOne, kLate}, {1, kOne, 5, true}, {2, 0, 9}}, {2, 0, 1}},
  };
  for (const auto& row : cases) EXPECT_EQ(order_of_service(row.waiters), row.order) << row.name;
}

TEST(Turns, AllWaitersAgreeOnOneOrderThatKeepsEachUsersOwn) {
  for_seeds(2000, [](Draw& draw) {
    std::vector<Waiter> waiters(draw.between(1, 10));
    for (Waiter& waiter : waiters) {
      waiter = {static_cast<uint32_t>(draw.between(0, 2)), uint64_t{kWholeGpu} * draw.between(0, 2),
                draw.between(0, 30), draw.between(0, 4) == 0};
    }
    int latest_of_user[3] = {-1, -1, -1};
    for (const int index : order_of_service(waiters)) {
      ASSERT_GE(index, 0);
      ASSERT_LT(std::exchange(latest_of_user[waiters[index].user], index), index);
    }
  });
}

TEST(Turns, OnlyARequestForSeveralGpusBecomesOverdueAndItStaysSo) {
  const TurnMark waiting{TurnMark::kNotYet};
  EXPECT_EQ(next_turn(waiting, 1, {true, true, 50}), waiting);
  EXPECT_EQ(next_turn(waiting, 1, {true, false, 50}), (TurnMark{50, false}));
  EXPECT_EQ(next_turn({40}, 1, {false, false, 50}), (TurnMark{40, false}));
  EXPECT_EQ(next_turn(waiting, 2, {true, true, 50}), (TurnMark{50, true}));
  EXPECT_EQ(next_turn({50, true}, 2, {false, true, 60}), (TurnMark{50, true}));
}

}  // namespace
}  // namespace gpushim
