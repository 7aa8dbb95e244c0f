// What a waiter does each time that it wakes, and what it tells the other waiters.
#pragma once

#include "lease/rules/lease_choice.h"
#include "lease/rules/turns.h"

namespace gpushim {

// A waiter's place in its line, which is one user's waiters who ask for the same thing.
enum class Standing { behind, second, first };

enum class WaitStep {
  try_to_lease,  // once more even if its time is up
  announce,      // say what it waits for
  sleep,         // until the waiter ahead calls
  time_out,
};

// Only the first of a line looks at the leases. Thousands may be waiting behind it, so they do no more than
// they must.
WaitStep next_wait_step(Standing standing, bool has_announced, bool is_out_of_time);

// Whether later waiters must leave this GPU to one with this demand. A GPU that is short of memory and has no
// lease to end might never do, so it is not kept from those who need less.
bool is_worth_waiting_for(const Availability& gpu, const Demand& demand);

// What the first of a line has seen in the ledger.
struct TurnFacts {
  bool was_passed;      // another user has taken a GPU since it became the first
  bool user_holds_any;  // its own user
  int64_t now;          // Unix time, in microseconds
};
// A waiter is due a GPU while its user holds none. One that wants several is overdue for good once it has
// been passed, or smaller requests could pass it for ever.
TurnMark next_turn(const TurnMark& current, const Demand& demand, const TurnFacts& seen);

}  // namespace gpushim
