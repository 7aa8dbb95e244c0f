// The queue's rules over all short histories of a node with three GPUs and three users. The model stands in
// for the lease directory, and the product's own functions make every decision.
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "heap_arena.h"
#include "lease/rules/promises.h"
#include "lease/rules/turns.h"

namespace gpushim {
namespace {

constexpr int kModelGpus = 3;

struct ModelJob {
  uint32_t user;
  int gpus;
  uint64_t hold_tag = 0;  // of the script that starts it
  int64_t since = 0;      // its arrival, and then its start
  TurnMark turn = {TurnMark::kNotYet};
  std::vector<int> positions = {};
};

struct QueueModel {
  std::vector<KeptGpu> kept;
  std::vector<ModelJob> running = {};
  std::vector<ModelJob> waiting = {};
  int64_t now = 0;
  std::string history = {};

  const KeptGpu* keeper_of(int gpu) const {
    const auto found = std::ranges::find(kept, gpu, &KeptGpu::gpu);
    return found != kept.end() ? &*found : nullptr;
  }
  bool is_idle(int gpu) const {
    return std::ranges::none_of(running, [&](const ModelJob& job) { return contains(job.positions, gpu); });
  }
  bool may_use(const ModelJob& job, int gpu, bool from_holds) const {
    const KeptGpu* keeper = keeper_of(gpu);
    if (from_holds) return keeper != nullptr && job.hold_tag != 0 && keeper->hold_tag == job.hold_tag;
    return keeper == nullptr || (keeper->hold_tag == 0 && keeper->owner == job.user);
  }
  bool has_enough(const ModelJob& job, bool from_holds, bool only_idle) const {
    int count = 0;
    for (int gpu = 0; gpu < kModelGpus; ++gpu)
      count += may_use(job, gpu, from_holds) && (!only_idle || is_idle(gpu)) ? 1 : 0;
    return count >= job.gpus;
  }
  bool fits(const ModelJob& job, bool only_idle) const {
    return has_enough(job, true, only_idle) || has_enough(job, false, only_idle);
  }
  uint64_t held_by(uint32_t user) const {
    uint64_t held = 0;
    for (int gpu = 0; gpu < kModelGpus; ++gpu) {
      const auto is_on_it = [&](const ModelJob& job) {
        return job.user == user && contains(job.positions, gpu);
      };
      const KeptGpu* keeper = keeper_of(gpu);
      held += (keeper != nullptr && keeper->owner == user) || std::ranges::any_of(running, is_on_it)
                  ? kWholeGpu
                  : 0;
    }
    return held;
  }

  Span<int> choose(Arena& arena, int own, bool from_holds) const {
    static constexpr int kAll[] = {0, 1, 2};
    const ModelJob& job = waiting[own];
    List<Waiter> waiters(arena);
    for (const ModelJob& other : waiting)
      waiters.push({other.user, held_by(other.user), other.turn.since, other.turn.is_overdue});
    List<QueuedRequest> wishes(arena);
    for (const int index : waiters_ahead_of(arena, waiters, own)) {
      const ModelJob& other = waiting[index];
      wishes.push({other.user, has_enough(other, true, false) ? other.hold_tag : 0, true, other.gpus,
                   kWholeGpu, kAll});
    }
    const Span<Promise> promises =
        find_promises(arena, {job.user, job.hold_tag, true, from_holds}, wishes, kept);
    List<Availability> gpus(arena);
    for (const int gpu : kAll) {
      const auto has_it = [&](const Promise& promise) { return contains(promise.gpus, gpu); };
      gpus.push({.leased = is_idle(gpu) ? 0 : kWholeGpu,
                 .reserved = keeper_of(gpu) != nullptr,
                 .excluded = !may_use(job, gpu, from_holds),
                 .promised = std::ranges::any_of(promises, has_it)});
    }
    return choose_gpus(arena, {job.gpus}, gpus);
  }

  // Returns whether anything has changed.
  bool wake(int own) {
    ModelJob& job = waiting[own];
    HeapArena arena;
    for (const bool from_holds : {true, false}) {
      const Span<int> chosen =
          has_enough(job, from_holds, true) ? choose(arena, own, from_holds) : Span<int>();
      if (chosen.empty()) continue;
      running.push_back({job.user, job.gpus, job.hold_tag, ++now, {}, {chosen.begin(), chosen.end()}});
      waiting.erase(waiting.begin() + own);
      return true;
    }
    const bool was_passed = std::ranges::any_of(
        running, [&](const ModelJob& other) { return other.user != job.user && other.since > job.since; });
    const TurnMark turn = next_turn(job.turn, job.gpus, {was_passed, held_by(job.user) > 0, ++now});
    return std::exchange(job.turn, turn) != turn;
  }

  // The latest waiter wakes first, which is the order that is least fair to the others.
  void settle() {
    for (int own = count_of(waiting) - 1; own >= 0;) own = wake(own) ? count_of(waiting) - 1 : own - 1;
  }
  void arrive(ModelJob job) {
    history += " +user" + std::to_string(job.user) + (job.hold_tag != 0 ? "'s script:" : ":") +
               std::to_string(job.gpus);
    job.since = ++now;
    waiting.push_back(job);
    settle();
  }
  void end(int job) {
    history += " -job" + std::to_string(job);
    running.erase(running.begin() + job);
    settle();
  }

  std::vector<ModelJob> senders() const {
    std::vector<ModelJob> all = {{0, 1}, {1, 1}, {2, 1}};
    for (const KeptGpu& one : kept) {
      if (one.hold_tag != all.back().hold_tag && one.hold_tag != 0)
        all.push_back({one.owner, 1, one.hold_tag});
    }
    return all;
  }
};

QueueModel without_holds(QueueModel model) {
  std::erase_if(model.kept, [](const KeptGpu& one) { return one.hold_tag != 0; });
  for (ModelJob& job : model.waiting) job.hold_tag = 0;
  return model;
}

// A GPU may stand idle only for a waiter that lacks some which will come free without anyone's waiting for
// it: those of running jobs, or of another script.
void expect_nobody_waits_beside_idle_gpus(const QueueModel& model) {
  const QueueModel later = without_holds(model);
  for (const ModelJob& job : model.waiting) {
    if (!model.fits(job, true)) continue;
    const auto is_worth_it = [&](const ModelJob& other) {
      if (model.has_enough(job, true, true) && other.hold_tag != job.hold_tag) return false;
      return !model.fits(other, true) &&
             (model.fits(other, false) || (job.hold_tag == 0 && later.fits(other, false)));
    };
    ASSERT_TRUE(std::ranges::any_of(model.waiting, is_worth_it)) << model.history;
  }
}

// Everyone keeps sending jobs for one GPU, and the oldest job ends. Scripts end in time, and reservations
// never.
void expect_nobody_starves(QueueModel model) {
  const int64_t start = model.now;
  const auto go_on = [&] {
    for (int step = 0; step < 24; ++step) {
      for (const ModelJob& sender : model.senders()) {
        const auto is_its = [&](const ModelJob& job) {
          return job.user == sender.user && job.hold_tag == sender.hold_tag && job.since > start;
        };
        if (std::ranges::none_of(model.waiting, is_its)) model.arrive(sender);
      }
      if (!model.running.empty()) model.end(0);
    }
  };
  if (without_holds(model).kept.size() < model.kept.size()) go_on();
  for (const ModelJob& job : model.waiting)
    ASSERT_FALSE(job.since <= start && model.has_enough(job, true, false)) << model.history;
  model = without_holds(model);
  model.settle();
  go_on();
  for (const ModelJob& job : model.waiting)
    ASSERT_FALSE(job.since <= start && model.fits(job, false)) << model.history;
}

// NOLINTNEXTLINE(misc-no-recursion)
void explore(const QueueModel& model, int events) {
  expect_nobody_waits_beside_idle_gpus(model);
  if (events > 0 && !model.waiting.empty()) expect_nobody_starves(model);
  if (events == 0 || testing::Test::HasFailure()) return;
  for (ModelJob job : model.senders()) {
    for (job.gpus = 1; job.gpus <= kModelGpus; ++job.gpus) {
      QueueModel next = model;
      next.arrive(job);
      explore(next, events - 1);
    }
  }
  for (int job = 0; job < count_of(model.running); ++job) {
    QueueModel next = model;
    next.end(job);
    explore(next, events - 1);
  }
}

TEST(QueueModel, PlainNode) { explore({{}}, 5); }
TEST(QueueModel, OneGpuIsReserved) { explore({{{0, 0, kWholeGpu, 0}}}, 4); }
TEST(QueueModel, TwoGpusAreReserved) { explore({{{0, 0, kWholeGpu, 0}, {1, 0, kWholeGpu, 0}}}, 4); }
TEST(QueueModel, AScriptHoldsOneGpu) { explore({{{0, 0, kWholeGpu, 7}}}, 4); }
TEST(QueueModel, AScriptHoldsTwoGpus) { explore({{{0, 0, kWholeGpu, 7}, {1, 0, kWholeGpu, 7}}}, 4); }
TEST(QueueModel, TwoScriptsHoldOneEach) { explore({{{0, 0, kWholeGpu, 7}, {1, 1, kWholeGpu, 8}}}, 4); }

}  // namespace
}  // namespace gpushim
