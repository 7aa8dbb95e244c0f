#include "lease/rules/turns.h"

#include <compare>

namespace gpushim {

// Each waiter gets a priority from what its user holds and from how long it has been due. That is then made
// no better than the priority of the same user's previous waiter, which keeps each user's waiters in order.
// Ties go to the earlier arrival.
Span<int> waiters_ahead_of(Arena& arena, Span<Waiter> waiters, int own) {
  struct Priority {  // lower goes first
    uint64_t held = 0;
    int64_t due_since = 0;
    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 takes the implicit `<=> 0` for a pointer
    auto operator<=>(const Priority&) const = default;
  };
  List<Priority> priorities(arena);
  for (int i = 0; i < count_of(waiters); ++i) {
    const Waiter& waiter = waiters[i];
    Priority priority{waiter.is_overdue ? 0 : waiter.held, waiter.due_since};
    int earlier = count_of(priorities) - 1;
    while (earlier >= 0 && waiters[earlier].user != waiter.user) --earlier;
    if (earlier >= 0) priority = std::max(priority, priorities[earlier]);
    priorities.push(priority);
  }
  const auto place_of = [&](int i) { return std::pair(priorities[i], i); };
  List<int> ahead(arena);
  for (int i = 0; i < count_of(priorities) && own < count_of(priorities); ++i) {
    if (own < 0 || place_of(i) < place_of(own)) ahead.push(i);
  }
  std::ranges::sort(ahead, {}, place_of);
  return ahead;
}

TurnMark next_turn(const TurnMark& current, int gpus_wanted, const TurnFacts& seen) {
  if (current.is_overdue) return current;
  const bool is_overdue = gpus_wanted > 1 && seen.was_passed;
  const bool is_due = is_overdue || !seen.user_holds_any;
  return {is_due ? std::min(current.since, seen.now) : TurnMark::kNotYet, is_overdue};
}

}  // namespace gpushim
