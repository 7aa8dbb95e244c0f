#include "decide/choose/assignment.h"

#include "base/catalogue.h"
#include "model/vendor.h"

namespace gpushim {
namespace {

Assignment keep_inherited(Arena& arena, const Facts& facts, const SavedAssignment& saved) {
  const Pool& pool = facts.pool;
  const Settings& settings = facts.settings;
  // A program that writes a list without its GPUs in it has chosen others, and all of those are its own.
  const bool has_chosen = pool.is_written && !is_part_of(saved.assigned, pool.spelled);
  const bool checks_devices = facts.context.stage == Stage::init && settings.set_by_user(Setting::devices) &&
                              settings.placement_digest() != saved.settings_digest;
  List<int> positions(arena);
  for (int position = 0; position < pool.size(); ++position) {
    const PoolEntry& entry = pool[position];
    if (!has_chosen && !has_word(saved.assigned, entry.spelling, ',')) continue;
    if (checks_devices && !is_among_devices(entry, settings.text(Setting::devices))) {
      return Assignment::refusal(
          diagnose(arena, msg::kKeptOutsideDevices,
                   {settings.text(Setting::devices), entry.spelling, facts.context.vendor->list_variable}));
    }
    positions.push(position);
  }
  return {.reason = pool.is_written ? "chosen by the program, within its assignment"
                                    : "kept from the inherited assignment",
          .positions = positions,
          .id = saved.id,
          .lease = saved.lease};
}

Assignment adopt_pool(Arena& arena, const Facts& facts) {
  return {.reason = facts.plan.reason,
          .positions = consecutive_positions(arena, 0, facts.pool.size()),
          .is_adopted = true,
          .may_overlap = true};
}

// A part of a leased assignment stays under that lease.
Assignment with_identity(Assignment assignment, const Facts& facts) {
  const std::optional<SavedAssignment>& parent = facts.plan.saved;
  assignment.id = parent && parent->lease ? parent->id : facts.context.fresh_id;
  if (parent) assignment.lease = parent->lease;
  return assignment;
}

}  // namespace

bool wants_lease(const Facts& facts) { return facts.plan.pool.for_lease && !facts.pool.stop; }

Assignment assign(Arena& arena, const Facts& facts, Leases& leases) {
  const Plan& plan = facts.plan;
  if (const auto& stop = facts.pool.stop) return {stop->outcome, stop->error};
  if (plan.action == Action::keep && plan.saved) return keep_inherited(arena, facts, *plan.saved);
  if (plan.action == Action::place && plan.rank)
    return with_identity(place_by_rank(arena, facts, *plan.rank, leases), facts);
  if (plan.action == Action::adopt) return with_identity(adopt_pool(arena, facts), facts);
  if (plan.action == Action::refuse) return Assignment::refusal(plan.diagnostic);
  return {.outcome = plan.action == Action::defer ? Outcome::deferred : Outcome::left_alone,
          .reason = plan.reason};
}

Diagnostic too_few_gpus(Arena& arena, const Facts& facts, int wanted) {
  return diagnose(arena, msg::kTooFewGpus,
                  {wanted, facts.pool.spelled, facts.pool.size(), facts.context.vendor->list_variable});
}

}  // namespace gpushim
