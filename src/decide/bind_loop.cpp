#include "decide/bind_loop.h"

#include <cassert>
#include <utility>

#include "base/catalogue.h"
#include "decide/check/learning.h"
#include "decide/choose/assignment.h"
#include "decide/settings/site_file.h"

namespace gpushim {
namespace {

// One round, from its facts onwards. Each step returns whether the round goes on.
class Round {
 public:
  Round(Arena& arena, Process& process, Leases& leases, Binding& binding)
      : arena_(arena), process_(process), leases_(leases), binding_(binding), evidence_(facts().evidence) {}

  void run() {
    if (decide() && change_process()) ask_driver();
  }
  bool is_last() const { return !is_overtaken_ && evidence_ == facts().evidence; }
  bool is_out_of_memory() const { return is_out_of_memory_; }
  // With what this round has added.
  const Evidence& evidence() const { return evidence_; }

 private:
  const Facts& facts() const { return binding_.facts; }
  bool is_nothing_new(const Evidence& learnt) { return std::exchange(evidence_, learnt) == learnt; }

  // A lease is not decided here, because taking it is already a change.
  bool decide() {
    if (!is_nothing_new(learn_from_saved(arena_, facts(), leases_))) return false;
    if (wants_lease(facts())) return true;
    binding_.assignment = assign(arena_, facts(), leases_);
    return is_nothing_new(learn_from_assignment(facts(), binding_.assignment));
  }

  bool change_process() {
    process_.begin_change(facts());
    is_overtaken_ = process_.is_overtaken();
    const bool goes_on = !is_overtaken_ && settle_lease() && apply();
    process_.end_change(facts());
    return goes_on && binding_.assignment.outcome != Outcome::refused;
  }

  bool settle_lease() {
    Assignment& assignment = binding_.assignment;
    if (process_.is_interrupted()) {
      assignment = Assignment::refusal(diagnose(arena_, msg::kWaitInterrupted));
    } else if (wants_lease(facts())) {
      assignment = lease_gpus(arena_, facts(), leases_);
      return is_nothing_new(learn_from_assignment(facts(), assignment));
    } else if (assignment.is_assigned() && assignment.lease) {
      assignment = rejoin_lease(arena_, facts(), leases_, assignment);
    }
    return true;
  }

  bool apply() {
    Assignment& assignment = binding_.assignment;
    assert((assignment.outcome != Outcome::refused || assignment.error || arena_.exhausted()) &&
           "a refusal says why");
    assignment.error =
        with_line_at_fault(arena_, facts().context.site_file, facts().settings, assignment.error);
    binding_.effects = make_effects(arena_, facts(), assignment);
    is_out_of_memory_ = arena_.exhausted() || !process_.apply(arena_, binding_);
    return !is_out_of_memory_;
  }

  void ask_driver() {
    const DriverAnswer answer = process_.start_driver(arena_, binding_);
    binding_.check = check_driver(arena_, facts(), binding_.assignment, binding_.effects, answer);
    evidence_ = learn_from_driver(facts(), binding_.assignment, answer, binding_.check);
  }

  Arena& arena_;
  Process& process_;
  Leases& leases_;
  Binding& binding_;
  Evidence evidence_;
  bool is_overtaken_ = false;
  bool is_out_of_memory_ = false;
};

}  // namespace

// The loop ends because evidence only grows, and because a round is overtaken only by another thread's
// success.
const Binding* bind(Arena& arena, Process& process, MachineReader& machine, Leases& leases) {
  for (Evidence evidence;;) {
    Binding* binding =
        arena.keep([&] { return Binding{Facts(arena, process.observe(arena), evidence, machine)}; });
    if (binding == nullptr || arena.exhausted()) return nullptr;
    Round round(arena, process, leases, *binding);
    round.run();
    if (round.is_out_of_memory()) return nullptr;
    if (round.is_last()) return binding;
    evidence = round.evidence();
  }
}

}  // namespace gpushim
