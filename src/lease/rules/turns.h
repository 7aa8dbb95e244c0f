// The order in which waiters are served. Every waiter works it out alone, and all come to the same one.
#pragma once

#include "base/arena.h"

namespace gpushim {

// Since when a waiter has been due a GPU, which decides between users who hold equally many.
struct TurnMark {
  static constexpr int64_t kNotYet = int64_t{1} << 60;  // its user has a GPU now
  int64_t since = 0;                                    // Unix time, in microseconds
  bool is_overdue = false;                              // it wants several GPUs, and has been passed once
  bool operator==(const TurnMark&) const = default;
};

struct Waiter {
  uint32_t user = 0;
  uint64_t held = 0;        // by that user, in the units of kWholeGpu
  int64_t due_since = 0;    // as in TurnMark
  bool is_overdue = false;  // it wants several GPUs, and has been passed once
  bool goes_first = false;
};

// The indexes of those who go before waiters[own], in the order in which they go; all if `own` is negative.
// `waiters` is in order of arrival.
//
// Each user's waiters stay in order, except that the others fall in behind one that goes first. Between
// users, whoever holds the fewest GPUs goes first, and then whoever has been due longest. An overdue waiter
// counts as holding none, or smaller requests could pass it for ever.
Span<int> waiters_ahead_of(Arena& arena, Span<Waiter> waiters, int own);

// What the first of a line has seen in the ledger.
struct TurnFacts {
  bool was_passed;      // another user has taken a GPU since it became the first
  bool user_holds_any;  // its own user
  int64_t now;          // Unix time, in microseconds
};
// A waiter is due a GPU while its user holds none. One that wants several is overdue for good once it has
// been passed, or smaller requests could pass it for ever.
TurnMark next_turn(const TurnMark& current, int gpus_wanted, const TurnFacts& seen);

}  // namespace gpushim
