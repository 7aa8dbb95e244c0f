// The sixth value of the pipeline: the GPUs that a process gets, or why it gets none.
#pragma once

#include "decide/plan/facts.h"

namespace gpushim {

class Leases;

// Why a process was refused, as far as code acts on it. The diagnostic has the rest.
enum class Refusal {
  other,
  busy,          // the GPUs are taken, and nothing is wrong
  unusable_gpu,  // a lease met a card that does not work
  cancelled,     // `gpushim cancel` ended its wait
};

struct Assignment {
  Outcome outcome = Outcome::assigned;
  Diagnostic error = {};
  Refusal refused_for = Refusal::other;
  string_view reason = {};   // for people
  Span<int> positions = {};  // in the pool. Empty for an inherited assignment before cuInit.
  Span<int> shown = {};      // the positions that the process sees, in order, if they are not just those
  bool hides_gpus = false;   // it is left alone, with no GPU at all
  int exclusive_ranks = 0;   // how many ranks can have GPUs of their own, if gpushim placed this one
  bool means_to_share = false;
  bool is_adopted = false;   // a scheduler chose these GPUs, and gpushim did not
  bool may_overlap = false;  // other ranks of the job may be on them
  Span<int> cpus = {};       // where --cpu-bind moves the process; empty if nowhere
  int numa = -1;             // the id of the NUMA node that has those CPUs; -1 if they are on several
  Change nic = {};           // the variable that --nic sets; it has no name if there is none
  uint64_t id = 0;           // of the lease, or else of the rank usage
  LeaseReference lease = {};
  Span<Diagnostic> warnings = {};

  static Assignment refusal(const Diagnostic& error, Refusal why = Refusal::other) {
    return {Outcome::refused, error, why};
  }
  bool is_assigned() const { return outcome == Outcome::assigned; }
};

// Whether the assignment has to come from the lease directory. leasing/job_lease.h makes it then.
bool wants_lease(const Facts& facts);
// Every other assignment. Under --map closest it may wait, through `leases`, for the launch's other ranks.
Assignment assign(Arena& arena, const Facts& facts, Leases& leases);

// For a request of more GPUs than the pool has.
Diagnostic too_few_gpus(Arena& arena, const Facts& facts, int wanted);

}  // namespace gpushim
