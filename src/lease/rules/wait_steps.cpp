#include "lease/rules/wait_steps.h"

namespace gpushim {

WaitStep next_wait_step(Standing standing, bool has_announced, bool is_out_of_time) {
  if (standing == Standing::first) return WaitStep::try_to_lease;
  if (is_out_of_time) return WaitStep::time_out;
  return has_announced ? WaitStep::sleep : WaitStep::announce;
}

bool is_worth_waiting_for(const Availability& gpu, const Demand& demand) {
  return gpu.leased > 0 || !gpu.lacks_memory(demand);
}

TurnMark next_turn(const TurnMark& current, const Demand& demand, const TurnFacts& seen) {
  if (current.is_overdue) return current;
  const bool is_overdue = demand.gpus > 1 && seen.was_passed;
  const bool is_due = is_overdue || !seen.user_holds_any;
  return {is_due ? std::min(current.since, seen.now) : TurnMark::kNotYet, is_overdue};
}

}  // namespace gpushim
