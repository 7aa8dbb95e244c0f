// What a round learns, and what the next one makes of it.
#include <gtest/gtest.h>

#include "family.h"

namespace gpushim {
namespace {

using Cards = std::vector<int>;

// A rank that is bound as it loads, and then starts the driver.
void run_rank(Family& family, const std::string& variables) {
  family.start({variables, Stage::load});
  family.start({});
}

TEST(BindLoop, RankOnAHealthyNodeTakesOneRoundAndNoSurvey) {
  for (const std::string settings : {"", "GPUSHIM_VIEW=rank", "GPUSHIM_VIEW=first", "GPUSHIM_GPUS=all",
                                     "GPUSHIM_MAP=3,2,1,0", "GPUSHIM_MAP=3,2,1,0 GPUSHIM_VIEW=rank",
                                     "CUDA_VISIBLE_DEVICES=0,1,2,3", "CUDA_VISIBLE_DEVICES=3,1"}) {
    for (int rank = 0; rank < 4; ++rank) {
      Family family;
      run_rank(family, mpi(rank, 4) + settings);
      EXPECT_EQ(std::tuple(family.rounds, family.node.surveys, family.check.agreement),
                std::tuple(1, 0, Agreement::exact))
          << settings << ", rank " << rank;
    }
  }
}

TEST(BindLoop, RanksStayDistinctWhicheverCardIsSkipped) {
  for (const std::string view : {"only", "rank", "first"}) {
    for (int skipped = 0; skipped < 4; ++skipped) {
      std::set<std::string> used;
      for (int rank = 0; rank < 4; ++rank) {
        Family family;
        family.node.skipped = {skipped};
        run_rank(family, mpi(rank, 4) + "GPUSHIM_VIEW=" + view);
        ASSERT_EQ(family.check.agreement, Agreement::exact) << view << ' ' << skipped << ' ' << rank;
        // The fourth rank has to share.
        EXPECT_EQ(used.emplace(family.check.assigned[0]).second, rank < 3) << view << ' ' << skipped;
        EXPECT_TRUE(family.effects.warnings.empty());
      }
    }
  }
}

TEST(BindLoop, DriverThatFindsNoGpuIsGivenAnotherList) {
  Family family;
  family.node.skipped = {1};
  family.start({mpi(3, 4), Stage::load});
  ASSERT_EQ(family.visible(), "3");
  family.start({});
  EXPECT_EQ(family.facts.evidence,
            (Evidence{.listing_is_doubted = true, .saved_is_outdated = true, .devices_shown = 0}));
  EXPECT_EQ(std::pair(family.visible(), family.node.cards_shown),
            std::pair(std::string("2"), std::optional(Cards{3})));
}

TEST(BindLoop, CardsAreCheckedFirstWhereTheDriverCouldStartWithTooFew) {
  for (int rank = 0; rank < 2; ++rank) {
    Family family;
    family.node.skipped = {0};
    run_rank(family, mpi(rank, 2) + "GPUSHIM_GPUS=split");
    EXPECT_EQ(family.node.cards_shown, Cards{rank + 1});
  }
}

TEST(BindLoop, NamedCardsAreNeverSwappedForTheirNeighbours) {
  const std::string third(MadeUpNode::card(2).full_uuid());
  for (const std::string& variable : {"GPUSHIM_DEVICES=" + third, "NVIDIA_VISIBLE_DEVICES=" + third}) {
    Family family;
    family.node.skipped = {0};
    run_rank(family, mpi(0, 2) + variable);
    EXPECT_EQ(family.node.cards_shown, Cards{2}) << variable;
  }
}

// The monitor counts as many GPUs as the kernel listed, but one of them is a partition, which no number
// names.
TEST(BindLoop, NumbersAreGivenUpWhenACardTurnsOutToBePartitioned) {
  Family family;
  family.node.has_partitions = true;
  run_rank(family, mpi(1, 2) + "GPUSHIM_GPUS=2");
  EXPECT_TRUE(family.facts.evidence.saved_is_outdated);
  EXPECT_EQ(family.visible(), std::string(MadeUpNode::card(2).full_uuid()) + ',' +
                                  std::string(MadeUpNode::card(3).full_uuid()));
}

TEST(BindLoop, LeaseThatMeetsABrokenCardTriesOnceMoreAfterASurvey) {
  Family family;
  family.leases.refusals = {LeaseResult::unusable_gpu};
  family.start({"GPUSHIM_POLICY=lock"});
  EXPECT_EQ(std::tuple(family.rounds, family.node.surveys, family.visible()), std::tuple(2, 1, "0"));

  Family hopeless;
  hopeless.leases.refusals.assign(10, LeaseResult::unusable_gpu);
  hopeless.start({"GPUSHIM_POLICY=lock"});
  EXPECT_EQ(std::pair(hopeless.rounds, hopeless.assignment.lease_result),
            std::pair(2, LeaseResult::unusable_gpu));
}

TEST(BindLoop, JobAsksForItsHoldAndTheRestOfThePoolInOneRequest) {
  const int held[] = {2};
  Family family;
  family.leases.holds.positions = held;
  family.start({"GPUSHIM_POLICY=lock"});
  ASSERT_EQ(family.leases.requests.size(), 1U);
  EXPECT_FALSE(family.leases.requests[0].is_sublease());
  EXPECT_EQ(family.leases.requests[0].gpus_from_holds, 1);
}

TEST(BindLoop, OnlyAutoGoesOnWhereLeasesCannotBeKept) {
  for (const std::string policy : {"auto", "lock"}) {
    Family family;
    family.leases.refusals = {LeaseResult::cannot_store};
    family.start({"GPUSHIM_POLICY=" + policy});
    EXPECT_EQ(family.assignment.is_assigned(), policy == "auto");
    EXPECT_FALSE(family.assignment.lease);
  }
}

TEST(BindLoop, LeaseSurvivesARenamedHost) {
  for (const bool is_live : {true, false}) {
    Family family({{"GPUSHIM_POLICY=lock", Stage::exec}});
    family.leases.inherited_is_live = is_live;
    family.start({.host = "renamed"});
    EXPECT_EQ(family.facts.plan.action, is_live ? Action::keep : Action::lease);
  }
}

TEST(BindLoop, LostLeaseIsRefusedOnlyAtTheDriver) {
  Family family({{"GPUSHIM_POLICY=lock", Stage::exec}});
  family.leases.rival = "another job";
  family.start({"", Stage::load});
  EXPECT_TRUE(family.assignment.is_assigned());
  family.start({});
  EXPECT_EQ(family.assignment.lease_result, LeaseResult::busy);
}

}  // namespace
}  // namespace gpushim
