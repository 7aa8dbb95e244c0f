#include "lease/rules/turns.h"

#include <compare>

namespace gpushim {

// Each waiter gets a place from what its user holds, from how long it has been due, and from its arrival.
// That is then made no better than the place of the same user's previous waiter, which keeps each user's
// waiters in order.
Span<int> waiters_ahead_of(Arena& arena, Span<Waiter> waiters, int own) {
  struct Place {  // lower goes first
    uint64_t held = 0;
    int64_t due_since = 0;
    int arrival = 0;
    int behind = 0;  // how many of its user's waiters have the same place before it
    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 takes the implicit `<=> 0` for a pointer
    auto operator<=>(const Place&) const = default;
  };
  List<int> order(arena);
  for (const bool goes_first : {true, false}) {
    for (int i = 0; i < count_of(waiters); ++i) {
      if (waiters[i].goes_first == goes_first) order.push(i);
    }
  }
  List<Place> places(arena);
  places.resize(waiters.size());
  if (arena.exhausted()) return {};
  for (int step = 0; step < count_of(order); ++step) {
    const Waiter& waiter = waiters[order[step]];
    Place& place = places[order[step]] = {waiter.is_overdue ? 0 : waiter.held, waiter.due_since, order[step]};
    int earlier = step - 1;
    while (earlier >= 0 && waiters[order[earlier]].user != waiter.user) --earlier;
    if (earlier < 0 || places[order[earlier]] < place) continue;
    place = places[order[earlier]];
    ++place.behind;
  }
  std::ranges::sort(order, {}, [&](int i) { return places[i]; });
  if (own >= 0) order.resize(index_of(order, own));
  return order;
}

TurnMark next_turn(const TurnMark& current, int gpus_wanted, const TurnFacts& seen) {
  if (current.is_overdue) return current;
  const bool is_overdue = gpus_wanted > 1 && seen.was_passed;
  const bool is_due = is_overdue || !seen.user_holds_any;
  return {is_due ? std::min(current.since, seen.now) : TurnMark::kNotYet, is_overdue};
}

}  // namespace gpushim
