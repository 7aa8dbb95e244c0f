// Backfill over long, seeded histories of one node. The product's own functions make every decision.
#include <gtest/gtest.h>

#include "heap_arena.h"
#include "lease/rules/promises.h"
#include "seeded.h"

namespace gpushim {
namespace {

constexpr int kGpus = 8;
constexpr int kAll[kGpus] = {0, 1, 2, 3, 4, 5, 6, 7};
constexpr int kMinute = 60;

struct TimedJob {
  int ends_at = 0;
  int limit_at = 0;  // 0 for no limit
  bool is_backfilled = false;
};

struct History {
  int waiter_starts_at;
  int backfilled_jobs;
};

// A waiter wants `needed` GPUs. Each minute, with `traffic`, a later job with a limit asks for each idle GPU.
History play(std::vector<TimedJob> jobs, int needed, Draw* traffic) {
  History history{};
  for (int now = 0;; now += kMinute) {
    HeapArena arena;
    List<RunningClaim> running(arena);
    for (const int gpu : kAll) {
      const TimedJob& job = jobs[gpu];
      if (job.ends_at <= now) continue;
      running.push({gpu, job.is_backfilled  ? 0
                         : job.limit_at > 0 ? job.limit_at - now
                                            : kSecondsLeftWithoutLimit});
    }
    if (kGpus - count_of(running) >= needed || now > 100 * 3600) return {now, history.backfilled_jobs};
    const QueuedRequest waiter{.user = 1, .gpus = needed, .wanted = kAll};
    const Promise promise = find_promises(arena, {}, {&waiter, 1}, {}, running)[0];
    for (TimedJob& job : jobs) {
      const int limit = traffic != nullptr ? traffic->between(1, 180) * kMinute : 0;
      if (job.ends_at > now || !promise.admits(limit)) continue;
      job = {now + limit, now + limit, true};
      ++history.backfilled_jobs;
    }
  }
}

TEST(Backfill, DelaysAWaiterOnlyForJobsWithoutALimitAndThenByAnHourAtMost) {
  int backfilled_jobs = 0;
  int delayed_waiters = 0;
  for_seeds(300, [&](Draw& draw) {
    const bool all_have_limits = draw.between(0, 1) == 1;
    std::vector<TimedJob> jobs(kGpus);
    for (TimedJob& job : jobs) {
      job.ends_at = draw.between(0, 1) * draw.between(1, 1200) * kMinute;
      if (all_have_limits) job.limit_at = job.ends_at;
    }
    const int needed = draw.between(2, kGpus);
    const int alone = play(jobs, needed, nullptr).waiter_starts_at;
    const History busy = play(jobs, needed, &draw);
    EXPECT_LE(busy.waiter_starts_at, alone + (all_have_limits ? 0 : 3600));
    backfilled_jobs += busy.backfilled_jobs;
    delayed_waiters += busy.waiter_starts_at > alone ? 1 : 0;
  });
  EXPECT_GT(backfilled_jobs, 1000);
  EXPECT_GT(delayed_waiters, 0);
}

TEST(Backfill, ALaterWaiterStartsNoSoonerThanTheOneBeforeItUnlessItFitsIn) {
  HeapArena arena;
  const RunningClaim running[] = {{0, 7200}};
  const QueuedRequest queue[] = {
      {.gpus = kGpus, .wanted = kAll}, {.wanted = kAll}, {.wanted = kAll, .seconds_allowed = 600}};
  const Span<Promise> promises = find_promises(arena, {}, queue, {}, running);
  ASSERT_EQ(promises.size(), 3U);
  EXPECT_EQ(promises[0].starts_in, 7200U);
  EXPECT_EQ(promises[1].starts_in, 7200U);
  EXPECT_EQ(promises[2].starts_in, 0U);
}

}  // namespace
}  // namespace gpushim
