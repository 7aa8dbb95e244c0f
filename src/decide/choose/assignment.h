// The sixth value of the pipeline: the GPUs that a process gets, or why it gets none.
#pragma once

#include "decide/plan/facts.h"
#include "model/lease_request.h"

namespace gpushim {

class Leases;

struct Assignment {
  Outcome outcome = Outcome::assigned;
  Diagnostic error = {};
  LeaseResult lease_result = LeaseResult::granted;  // if a lease was refused, why
  string_view reason = {};                          // for people
  Span<int> positions = {};     // in the pool. Empty for an inherited assignment before cuInit.
  Span<int> shown = {};         // the positions that the process sees, in order, if they are not just those
  Span<int> of_launch = {};     // those that its launch's ranks have between them, if gpushim placed this one
  bool needs_identity = false;  // with Outcome::needs_driver, where the GPUs' UUIDs would do
  bool hides_gpus = false;      // it is left alone, with no GPU at all
  int exclusive_ranks = 0;      // how many ranks can have GPUs of their own, if gpushim placed this one
  bool means_to_share = false;
  bool is_adopted = false;   // a scheduler chose these GPUs, and gpushim did not
  bool may_overlap = false;  // other ranks of the job may be on them
  Span<int> cpus = {};       // where --cpu-bind moves the process; empty if nowhere
  int numa = -1;             // the id of the NUMA node that has those CPUs; -1 if they are on several
  Change nic = {};           // the variable that --nic sets; it has no name if there is none
  uint64_t id = 0;           // of the lease, or else of the rank usage
  LeaseReference lease = {};
  Span<Diagnostic> warnings = {};

  static Assignment refusal(const Diagnostic& error, LeaseResult why = LeaseResult::granted) {
    return {Outcome::refused, error, why};
  }
  // Whether it was refused only because the GPUs are taken.
  bool is_busy() const { return lease_result == LeaseResult::busy || lease_result == LeaseResult::timed_out; }
  bool is_assigned() const { return outcome == Outcome::assigned; }
};

// Whether the assignment has to come from the lease directory. lease_gpus() makes it then.
bool wants_lease(const Facts& facts);
// Every other assignment. Under --map closest it may wait, through `leases`, for the launch's other ranks.
Assignment assign(Arena& arena, const Facts& facts, Leases& leases);

// For a request of more GPUs than the pool has.
Diagnostic too_few_gpus(Arena& arena, const Facts& facts, int wanted);

// wants_lease(facts) must hold.
Assignment lease_gpus(Arena& arena, const Facts& facts, Leases& leases);
// For an assignment with an inherited lease. The result is a refusal if that has ended and its GPU is taken.
Assignment rejoin_lease(Arena& arena, const Facts& facts, Leases& leases, Assignment assignment);

// The plan's action must be Action::place, and the pool must not have stopped.
Assignment place_by_rank(Arena& arena, const Facts& facts, const Rank& rank, Leases& leases);

}  // namespace gpushim
