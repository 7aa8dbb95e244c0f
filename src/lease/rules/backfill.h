// When each waiter could start at the earliest. A job that ends before then may use the GPUs that are kept
// for it.
#pragma once

#include "base/arena.h"

namespace gpushim {

// A job with no limit counts as ending this far ahead, however long it has run. So backfill delays a waiter
// by an hour at most.
constexpr uint64_t kSecondsLeftWithoutLimit = 3600;

// GPUs are numbered as in promises.h.
struct RunningClaim {
  int gpu;
  // It is 0 for a job that was backfilled. Otherwise each such job would make room for the next, for ever.
  uint64_t seconds_left = kSecondsLeftWithoutLimit;
  bool is_sublease = false;
};

class Forecast {
 public:
  struct Waiter {
    Span<int> gpus;  // that would do
    int needed;      // of those
    bool takes_whole_gpus;
    bool is_inside_hold;
    uint64_t seconds_allowed;
  };

  Forecast(Arena& arena, Span<RunningClaim> running) : arena_(arena), running_(running), kept_for_(arena) {}

  // The seconds until it could start. Call it for each waiter in its turn, since the earlier ones go first.
  uint64_t add_waiter(const Waiter& waiter);

 private:
  uint64_t seconds_until_free(int gpu, const Waiter& waiter) const;

  Arena& arena_;
  Span<RunningClaim> running_;
  List<uint64_t> kept_for_;  // by GPU: the seconds until the last waiter that wants it could start
};

}  // namespace gpushim
