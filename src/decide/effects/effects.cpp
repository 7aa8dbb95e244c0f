#include "decide/effects/effects.h"

#include <cassert>

#include "base/catalogue.h"
#include "decide/choose/nic_choice.h"
#include "decide/effects/collisions.h"
#include "decide/plan/rules.h"
#include "known/launchers/table.h"
#include "known/programs/device_choice.h"
#include "known/saved_text.h"
#include "known/schedulers/allocation.h"
#include "model/vendor.h"

namespace gpushim {
namespace {

AssignedBy assigned_by(const Facts& facts) {
  const Plan& plan = facts.plan;
  if (plan.action == Action::lease) return AssignedBy::lease;
  const bool is_portion = facts.context.program.is_launcher && plan.rank && plan.rank->size > 0;
  return is_portion ? AssignedBy::portion : AssignedBy::rank;
}

// A limit comes with a lease, and holds for all that runs inside it. A variable can only add a smaller one.
Span<MemoryLimit> memory_limits_of(Arena& arena, const Facts& facts, const Assignment& assignment) {
  const Plan& plan = facts.plan;
  const uint64_t asked = facts.settings.memory();
  const bool is_inside = plan.saved && (plan.action != Action::lease || plan.divides_lease());
  List<MemoryLimit> limits(arena, is_inside ? plan.saved->memory_limits : Span<MemoryLimit>());
  if (asked == 0) return limits;
  if (plan.action == Action::lease && !plan.spreads_within_lease()) {
    limits.push({assignment.id, asked});
  } else if (asked < least_of(limits) && facts.settings.set_by_user(Setting::memory)) {
    limits.push({facts.context.fresh_id, asked});
  }
  return limits;
}

SavedAssignment make_saved(Arena& arena, const Facts& facts, const Assignment& assignment) {
  const Plan& plan = facts.plan;
  const Pool& pool = facts.pool;
  const Program& program = facts.context.program;
  const bool shares_by_mps = facts.settings.mps() || facts.machine.has_mps;
  if (plan.action == Action::keep && plan.saved) {
    SavedAssignment saved = *plan.saved;
    saved.lease = assignment.lease;  // whose descriptors are this process's own
    saved.means_to_share |= shares_by_mps;
    saved.memory_limits = memory_limits_of(arena, facts, assignment);
    return saved;
  }
  return {
      .vendor_tag = facts.context.vendor->saved_tag,
      .scope = plan.scope,
      .id = assignment.id,
      .assigned_by = assigned_by(facts),
      .parent_assigned_by = plan.parent_assigned_by,
      .has_rank = plan.rank.has_value(),
      .rank = plan.rank.value_or(Rank()),
      .ranks_seen = list_ranks_seen(arena, plan.rank_variables),
      .launcher_command = program.is_launcher ? program.name : "",
      .settings_digest = facts.settings.placement_digest(),
      .may_overlap = assignment.may_overlap,
      .view = plan.view,
      .pool_size = pool.size(),
      .presumed_gpus = facts.machine.is_surveyed || facts.machine.driver_asked || assignment.lease
                           ? 0
                           : count_of(facts.machine.gpus),
      .exclusive_ranks = assignment.exclusive_ranks,
      .means_to_share = assignment.means_to_share || shares_by_mps,
      .before = {plan.pool.list.text ? Value(pool.is_written ? pool.spelled : pool.before_devices) : Value(),
                 plan.pool.list.pci_order || (plan.pool.list.text && pool.needs_pci_order)},
      .visible =
          spell(arena, pool.at(arena, assignment.shown.empty() ? assignment.positions : assignment.shown)),
      .pci_order = plan.pool.list.pci_order || pool.needs_pci_order,
      .assigned = spell(arena, pool.at(arena, assignment.positions)),
      .launch_gpus = spell(arena, pool.at(arena, assignment.of_launch)),
      .lease = assignment.lease,
      .memory_limits = memory_limits_of(arena, facts, assignment)};
}

// A value of the user's stays. One that gpushim set for an earlier assignment goes with that assignment.
void set_nic(Arena& arena, const Facts& facts, const Assignment& assignment, SavedAssignment& saved,
             List<Change>& changes) {
  const Environment& environment = facts.context.environment;
  if (facts.plan.action == Action::keep || !(assignment.is_assigned() || facts.plan.drops_saved)) return;
  const uint64_t earlier = parse_saved(arena, facts.context.saved).value_or(SavedAssignment()).nic_digest;
  if (earlier == 0 && assignment.nic.name.empty()) return;
  for (const string_view name : {kUcxDevices, kCrayNicPolicy}) {
    const bool is_ours = hash_text(environment[name]) == earlier;
    if (name == assignment.nic.name && (is_ours || !environment.has(name))) {
      changes.push(assignment.nic);
      saved.nic_digest = hash_text(assignment.nic.value.value_or(""));
    } else if (is_ours) {
      changes.push({name, {}});
    }
  }
}

string_view own_device_numbers(Arena& arena, const SavedAssignment& saved) {
  TextBuilder numbers(arena);
  for (int device = 0; device < count_entries(saved.assigned); ++device) numbers.separate(",") << device;
  return numbers;
}

// A rank that sees only its own GPUs must not let JAX select by its rank. The user's own value stays.
void set_jax_devices(Arena& arena, const Facts& facts, const SavedAssignment& saved, List<Change>& changes) {
  const Value now = facts.context.environment.find(kJaxDevices);
  if (now) {
    const std::optional<SavedAssignment> earlier = parse_saved(arena, facts.context.saved);
    const bool is_ours = earlier && earlier->has_rank && earlier->view == View::only &&
                         now == own_device_numbers(arena, *earlier);
    if (!is_ours || (saved.assigned.empty() && !facts.plan.drops_saved)) return;
  }
  if (saved.has_rank && saved.view == View::only && (now || is_python(facts.context.program))) {
    changes.push({kJaxDevices, own_device_numbers(arena, saved)});
  } else if (now) {
    changes.push({kJaxDevices, {}});
  }
}

Span<Diagnostic> collect_warnings(Arena& arena, const Facts& facts, const Assignment& assignment,
                                  const SavedAssignment& saved) {
  const Plan& plan = facts.plan;
  List<Diagnostic> warnings(arena);
  // An earlier round of this binding has printed them, unless the process has been placed anew since.
  const bool are_printed = facts.evidence.devices_shown && plan.action == Action::keep;
  const bool is_switched_off = facts.settings.policy() == Policy::off && plan.action != Action::hold;
  if (is_switched_off || are_printed) return warnings;
  const auto add = [&](Span<Diagnostic> more) {
    for (const Diagnostic& warning : more) {
      if (warning && !contains(warnings, warning)) warnings.push(warning);
    }
  };
  add(facts.settings.warnings);
  if (plan.action != Action::refuse) add({&plan.diagnostic, 1});
  // A late bind has a warning of its own, and the list was not overruled in time.
  if (!facts.context.is_late || !facts.pool.is_overruled) add({&facts.pool.warning, 1});
  if (facts.context.stage == Stage::init && !facts.context.in_library) {
    const Diagnostic crowding = predict_crowding(arena, facts.context, saved);
    add({&crowding, 1});
  }
  if (plan.pool.keeps_to_allocation && !plan.pool.list.text && facts.pool.allocated_by.empty() &&
      assignment.is_assigned() && !facts.settings.set_by_user(Setting::devices)) {
    const Diagnostic unread = check_allocation_is_read(arena, facts.context, facts.machine, saved.assigned);
    add({&unread, 1});
  }
  // A program may still mend the order before cuInit, and where gpushim wrote the numbers it sets its own.
  if (facts.context.stage == Stage::init && assignment.is_assigned() && !saved.pci_order) {
    const Vendor& vendor = *facts.context.vendor;
    const Diagnostic order = vendor.check_order(arena, facts.context.environment.find(vendor.order_variable));
    add({&order, 1});
  }
  add(assignment.warnings);
  if (assignment.is_assigned() && plan.action == Action::keep && plan.saved) add(plan.saved->warnings);
  return warnings;
}

// Said at once and not at cuInit, because torchrun kills the other workers as soon as one has failed.
Diagnostic hint_at_device_numbers(Arena& arena, const Facts& facts, const SavedAssignment& saved) {
  const Rank& rank = saved.rank;
  if (facts.plan.action != Action::place || !rank.launcher->rank_is_device_number ||
      facts.context.environment.find("GROUP_RANK").value_or("0") != "0")
    return {};
  // The first worker for which the lease has no GPU speaks.
  if (saved.view == View::rank && rank.number == saved.pool_size && !saved.means_to_share)
    return describe_missing_device(arena, saved, rank.number);
  return {};
}

// The saved assignment as it will be after this binding, if it has a lease.
string_view saved_of_lease(Arena& arena, const Facts& facts, const Effects& effects) {
  std::optional<SavedAssignment> saved = effects.saved;
  if (effects.saved_text.empty())
    saved = facts.plan.drops_saved ? std::nullopt : parse_saved(arena, facts.context.saved);
  if (!saved || !saved->lease) return {};
  saved->warnings = {};
  return write_saved(arena, *saved);
}

void set_up(Arena& arena, const Facts& facts, const Effects& effects, List<Change>& changes,
            List<Diagnostic>& warnings) {
  const Context& context = facts.context;
  if (context.stage != Stage::load || facts.settings.policy() == Policy::off ||
      facts.plan.action == Action::watch)
    return;
  for (const Launcher& launcher : launchers()) {
    if (launcher.set_up == nullptr) continue;
    if (launcher.has_worker(context.environment) ||
        (context.program.is_launcher && launcher.is_run_by(context.program)))
      launcher.set_up(arena, context,
                      {changes, warnings, saved_of_lease(arena, facts, effects), facts.settings});
  }
}

}  // namespace

string_view describe_outcome(Arena& arena, const Facts& facts, const Assignment& assignment,
                             const Effects& effects) {
  TextBuilder line(arena);
  if (assignment.is_assigned()) {
    line << "GPU " << effects.assigned;
    const Gpu* only = assignment.positions.size() == 1 ? facts.pool[assignment.positions[0]].gpu : nullptr;
    if (only != nullptr) line << " (" << only->bus_id << ')';
    if (!assignment.cpus.empty()) line << ", CPUs " << describe_cpus(arena, assignment.cpus);
  } else {
    line << "not bound";
  }
  line << ": ";
  if (assignment.outcome == Outcome::needs_driver) return line << "waiting for cuInit";
  return line << (assignment.error ? assignment.error.line(arena) : assignment.reason);
}

// An assignment becomes a saved assignment, and the saved assignment becomes the list and the other
// variables. Without one, the most that happens is that a saved assignment which no longer holds is undone.
Effects make_effects(Arena& arena, const Facts& facts, const Assignment& assignment) {
  const Plan& plan = facts.plan;
  const Settings& settings = facts.settings;
  const Environment& environment = facts.context.environment;
  const Vendor& vendor = *facts.context.vendor;
  Effects effects;
  if (assignment.is_assigned()) effects.saved = make_saved(arena, facts, assignment);
  effects.warnings = collect_warnings(arena, facts, assignment, effects.saved);
  List<Change> changes(arena);
  set_nic(arena, facts, assignment, effects.saved, changes);
  set_jax_devices(arena, facts, effects.saved, changes);
  // A program that never uses a GPU should hear nothing, so warnings wait in the saved assignment for one
  // that does, or that takes a lease in order to.
  const bool warnings_are_due =
      facts.context.stage == Stage::init || (plan.action == Action::lease && assignment.is_assigned());
  List<Diagnostic> due(arena, warnings_are_due ? effects.warnings : Span<Diagnostic>());

  if (assignment.is_assigned()) {
    effects.saved.warnings = warnings_are_due ? Span<Diagnostic>() : effects.warnings;
    effects.saved_text = write_saved(arena, effects.saved);
    // The saved assignment stays whole when a program narrows its list, so that the program's children may
    // choose anew.
    const bool is_narrowed = plan.action == Action::keep && facts.pool.is_written;
    effects.visible = is_narrowed ? facts.pool.spelled : effects.saved.visible;
    effects.assigned =
        is_narrowed ? spell(arena, facts.pool.at(arena, assignment.positions)) : effects.saved.assigned;
    effects.first_device = position_in(effects.visible, first_entries(effects.assigned, 1));
    assert(effects.first_device >= 0 || arena.exhausted());
    vendor.write_list(arena, facts.context, {effects.visible, effects.saved.pci_order}, changes);
    if (!assignment.cpus.empty() && environment.has(kSimulatedCpusVariable)) {
      changes.push({kSimulatedCpusVariable, describe_cpus(arena, assignment.cpus)});
    } else {
      effects.cpus = assignment.cpus;
      effects.numa = assignment.numa;
    }
    changes.push({kAssignmentVariable, effects.saved_text});
    if (const Diagnostic hint = hint_at_device_numbers(arena, facts, effects.saved)) due.push(hint);
  } else if (assignment.hides_gpus) {
    vendor.write_list(arena, facts.context, {"", vendor.list_in(arena, facts.context).pci_order}, changes);
  } else if (assignment.outcome != Outcome::refused) {
    if (plan.restores_list) vendor.write_list(arena, facts.context, plan.pool.list, changes);
    if (plan.drops_saved) changes.push({kAssignmentVariable, {}});
  }
  if (settings.program_names != environment[kProgramNamesVariable])
    changes.push({kProgramNamesVariable, settings.program_names});
  set_up(arena, facts, effects, changes, due);
  effects.changes = changes;

  List<string_view> lines(arena);
  for (const Diagnostic& warning : due) {
    if (settings.logs(LogLevel::warn)) lines.push(warning.line(arena));
  }
  const bool is_news = assignment.is_assigned() && plan.action != Action::keep;
  if (settings.logs(is_news ? LogLevel::info : LogLevel::debug))
    lines.push(arena.concat(facts.context.host, " pid ", facts.context.pid, ": ",
                            describe_outcome(arena, facts, assignment, effects)));
  effects.lines = lines;
  return effects;
}

}  // namespace gpushim
