#include "lease/rules/backfill.h"

#include <algorithm>

namespace gpushim {

uint64_t Forecast::seconds_until_free(int gpu, const Waiter& waiter) const {
  std::optional<uint64_t> seconds;
  for (const RunningClaim& claim : running_) {
    // A waiter does not wait for the hold or the lease that it is inside.
    if (claim.gpu != gpu || (waiter.is_inside_hold && !claim.is_sublease)) continue;
    const uint64_t so_far = seconds.value_or(claim.seconds_left);
    // The end of any one job may make room for a part.
    seconds =
        waiter.takes_whole_gpus ? std::max(so_far, claim.seconds_left) : std::min(so_far, claim.seconds_left);
  }
  const uint64_t kept = gpu < count_of(kept_for_) ? kept_for_[gpu] : 0;
  const uint64_t free_in = seconds.value_or(0);
  const bool could_backfill = waiter.seconds_allowed > 0 && free_in + waiter.seconds_allowed <= kept;
  return could_backfill ? free_in : std::max(free_in, kept);
}

uint64_t Forecast::add_waiter(const Waiter& waiter) {
  List<uint64_t> times(arena_);
  for (const int gpu : waiter.gpus) times.push(seconds_until_free(gpu, waiter));
  std::ranges::sort(times);
  const uint64_t start = waiter.needed > 0 && waiter.needed <= count_of(times) ? times[waiter.needed - 1] : 0;
  for (const int gpu : waiter.gpus) {
    if (gpu >= count_of(kept_for_)) kept_for_.resize(gpu + 1, 0);
    if (!arena_.exhausted()) kept_for_[gpu] = std::max(kept_for_[gpu], start);
  }
  return start;
}

}  // namespace gpushim
