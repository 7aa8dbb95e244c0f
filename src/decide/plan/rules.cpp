#include "decide/plan/rules.h"

#include "base/catalogue.h"
#include "known/launchers/table.h"
#include "known/programs/device_choice.h"
#include "known/programs/exemptions.h"
#include "known/schedulers/slurm.h"
#include "model/vendor.h"

namespace gpushim {
namespace {

using S = const Situation&;

bool is_for(S s, Purpose purpose) { return s.context.purpose == purpose; }
bool at_load(S s) { return s.context.stage == Stage::load; }
bool at_init(S s) { return s.context.stage == Stage::init; }
bool is_inner_rank(S s) { return s.inherited.saved.parent_assigned_by != AssignedBy::nothing; }
bool has_fresh_rank(S s) { return s.inherited.rank_state == RankState::fresh; }

// `gpushim run` takes the whole job's lease at this stage too, if the library cannot enter its program.
bool spreads(S s) {
  return s.settings.unranked() == Unranked::spread && at_init(s) && (s.context.in_library || !s.locks());
}

bool spreads_without_rank(S s) { return spreads(s) && !s.inherited.rank(); }

// A site's default must not take GPUs from a program that leased several for itself.
bool spreads_at_users_word(S s) {
  return spreads_without_rank(s) && s.settings.set_by_user(Setting::unranked);
}

// A wrapper script is bound before anyone knows its program. A program that is running already may have
// counted its GPUs, so its view stays.
bool needs_wider_view(S s) {
  const SavedAssignment& saved = s.inherited.saved;
  return !(at_init(s) && s.context.in_library) && saved.view == View::only &&
         view_of_rank(s, saved.rank) == View::rank;
}

// The rank was bound before these settings were made, before it was clear which program or launcher it would
// start, or before the driver had said which GPUs work.
bool was_bound_too_early(S s) {
  const AssignedBy assigned_by = s.inherited.saved.assigned_by;
  const bool now_launches = s.context.program.is_launcher && assigned_by == AssignedBy::rank;
  return s.inherited.rank_state == RankState::same && assigned_by != AssignedBy::lease &&
         s.inherited.list_is(ListState::unchanged) &&
         (s.inherited.settings_changed || now_launches || needs_wider_view(s) ||
          s.evidence.saved_is_outdated);
}

// How many GPUs the parent leased, if this process may divide them. Otherwise 0.
int count_leased(S s) {
  const SavedAssignment& saved = s.inherited.saved;
  const bool is_leased = s.inherited.is_valid() && saved.assigned_by == AssignedBy::lease;
  return is_leased && !saved.is_spread() ? count_entries(saved.assigned) : 0;
}

int count_asked_for(S s) {
  return s.settings.set_by_user(Setting::gpus) ? std::max(s.settings.gpus(), 0) : 0;
}

// Each `run` is a job, so it takes a sublease even if that is all of the lease.
bool asks_for_part_of_lease(S s) {
  if (s.context.sizes_job) return count_leased(s) > 0 && count_asked_for(s) <= count_leased(s);
  return count_asked_for(s) > 0 && count_asked_for(s) < count_leased(s);
}

bool spreads_within_lease(S s) {
  return spreads_at_users_word(s) && count_leased(s) > 1 && !s.context.has_bound &&
         s.inherited.list_is(ListState::unchanged);
}

// The policy has become `lock` since the process's GPUs were chosen by rank, so they are not leased.
bool locks_inside_rank(S s) { return s.locks() && s.inherited.is_valid() && !s.inherited.has_lease(); }

// At load, a list that the program has changed is first overruled, or obeyed, like any other.
bool leases_inside_rank(S s) {
  return locks_inside_rank(s) &&
         (!at_load(s) || has_fresh_rank(s) || s.inherited.list_is(ListState::unchanged));
}

// Its own `exec --lock` still leases for it, since that names this very program.
bool is_left_exempt(S s) {
  const bool is_told_to_lease =
      s.locks() && s.settings.set_by_user(Setting::policy) && !at_load(s) && !s.context.in_library;
  return !is_told_to_lease && is_exempt(s.context.program, s.settings.text(Setting::exempt));
}

bool inherits_rank_view(S s) { return s.inherited.is_valid() && s.inherited.saved.view == View::rank; }

bool was_narrowed_by_rank(S s) {
  const SavedAssignment& saved = s.inherited.saved;
  return s.inherited.list_is(ListState::unchanged) && saved.has_rank &&
         saved.assigned_by != AssignedBy::lease;
}

bool is_lone_bound_task(S s) {
  const std::optional<Rank> rank = s.inherited.variables.first_rank();
  const Value list = s.inherited.list.text;
  if (!rank || !list) return false;
  if (s.settings.set_by_user(Setting::gpus) || s.settings.set_by_user(Setting::devices)) return false;
  if (spreads_at_users_word(s)) return false;
  if (count_entries(*list) > 1 && slurm::is_only_task_of_step(s.context)) return true;
  return rank->launcher->binding_of_task(s.context.environment, count_entries(*list)).is_bound;
}

constexpr Rule kFirstRules[] = {
    // gpushim's own commands on leases.
    {.name = "hold for a script",
     .applies = [](S s) { return is_for(s, Purpose::hold) || is_for(s, Purpose::hold_one_gpu); },
     .action = Action::hold,
     .reads_ranks = false},
    {.name = "look at the pool",
     .applies = [](S s) { return is_for(s, Purpose::look_at_pool); },
     .action = Action::look,
     .reads_ranks = false},
    {.name = "look at the node",
     .applies = [](S s) { return is_for(s, Purpose::look_at_node); },
     .action = Action::look,
     .pool_from = PoolFrom::node,
     .reads_ranks = false},

    // Processes that gpushim leaves alone, or cannot serve.
    {.name = "policy off inside a rank",
     .applies = [](S s) { return s.settings.policy() == Policy::off && was_narrowed_by_rank(s); },
     .action = Action::skip,
     .reason = "the policy is off, so the rank has its pool back",
     .pool_from = PoolFrom::before_narrowing,
     .undo = Undo::always,
     .reads_ranks = false},
    {.name = "policy off",
     .applies = [](S s) { return s.settings.policy() == Policy::off; },
     .action = Action::skip,
     .reason = "the policy is off",
     .undo = Undo::never,
     .reads_ranks = false},
    {.name = "exempt program",
     .applies = is_left_exempt,
     .action = Action::skip,
     .reason = "the program is exempt",
     .reads_ranks = false},
    // A lease of its own would be missing to the programs that it starts.
    {.name = "launcher or profiler",
     .applies =
         [](S s) {
           const Program& program = s.context.program;
           return at_init(s) && (program.is_launcher || has_word(s.context.vendor->profilers, program.name));
         },
     .action = Action::skip,
     .reason = "launchers and profilers keep every GPU for the programs that they start",
     .reads_ranks = false},
    {.name = "bad setting",
     .applies = [](S s) { return static_cast<bool>(s.settings.error); },
     .action = Action::refuse,
     .diagnose = [](Arena&, S s) { return s.settings.error; },
     .reads_ranks = false},

    {.name = "nobody asked",
     .applies =
         [](S s) { return s.context.is_ambient && !s.settings.asks_for_choice() && s.context.saved.empty(); },
     .action = Action::watch,
     .reason = "neither the job nor the site's file asks for gpushim",
     .undo = Undo::never},

    // Slurm gives each task its GPUs anew, so the task would wait for ever for those that srun has leased.
    {.name = "run in front of srun",
     .applies =
         [](S s) { return s.context.sizes_job && s.locks() && slurm::chooses_gpus_of_tasks(s.context); },
     .action = Action::refuse,
     .diagnose = [](Arena& arena, S) { return diagnose(arena, msg::kRunBeforeSrun); },
     .reads_ranks = false},
};

constexpr Rule kRulesByInheritance[] = {
    {.name = "run after its outer job",
     .applies =
         [](S s) { return s.context.has_outer_job_ended && s.inherited.list_is(ListState::unchanged); },
     .action = Action::discard_saved,
     .pool_from = PoolFrom::before_narrowing},
    {.name = "run after its outer job, with a list of its own",
     .applies = [](S s) { return s.context.has_outer_job_ended && s.inherited.is_valid(); },
     .action = Action::discard_saved},

    // Lists and ranks that lead nowhere.
    {.name = "GPUs hidden",
     .applies = [](S s) { return hides_all_gpus(s.inherited.list.text); },
     .action = Action::skip,
     .reason = "its list hides every GPU",
     .reads_ranks = false},
    {.name = "bad rank",
     .applies = [](S s) { return static_cast<bool>(s.inherited.variables.error); },
     .action = Action::refuse,
     .diagnose = [](Arena&, S s) { return s.inherited.variables.error; }},
    {.name = "lease on another node",
     .applies =
         [](S s) {
           return s.inherited.lease_is_elsewhere && s.locks() && s.inherited.variables.first_rank();
         },
     .action = Action::refuse,
     .diagnose = [](Arena& arena, S s) { return diagnose(arena, msg::kLeaseElsewhere, {s.context.host}); }},

    // A rank of an inner launcher.
    {.name = "rank within a rank that sees its pool",
     .applies =
         [](S s) {
           return has_fresh_rank(s) && inherits_rank_view(s) &&
                  view_of_rank(s, *s.inherited.rank()) == View::rank && !locks_inside_rank(s) &&
                  s.inherited.saved.assigned_by == AssignedBy::rank;
         },
     .action = Action::keep,
     .pool_from = PoolFrom::parents_list},
    {.name = "inner launcher made its own pool",
     .applies =
         [](S s) {
           return has_fresh_rank(s) && s.inherited.list_is(ListState::replaced) && !s.inherited.has_lease() &&
                  !inherits_rank_view(s);
         },
     .action = Action::discard_saved},
    {.name = "inner rank",
     .applies = [](S s) { return has_fresh_rank(s) && s.inherited.is_valid() && !locks_inside_rank(s); },
     .action = Action::place,
     .pool_from = PoolFrom::assignment},

    // A child of a bound process, or that process again at a later stage.
    {.name = "inner rank was bound too early",
     .applies = [](S s) { return was_bound_too_early(s) && is_inner_rank(s) && !locks_inside_rank(s); },
     .action = Action::place,
     .pool_from = PoolFrom::parents_pool},
    {.name = "rank was bound too early",
     .applies = [](S s) { return was_bound_too_early(s) && !is_inner_rank(s); },
     .action = Action::discard_saved,
     .pool_from = PoolFrom::before_narrowing},
    {.name = "lock within the rank's pool",
     .applies =
         [](S s) {
           return leases_inside_rank(s) && s.inherited.rank_state == RankState::same &&
                  (s.inherited.list_is(ListState::unchanged) || s.inherited.list_is(ListState::removed));
         },
     .action = Action::lease,
     .pool_from = PoolFrom::before_narrowing},
    {.name = "lock within the parent's GPUs",
     .applies = leases_inside_rank,
     .action = Action::lease,
     .pool_from = PoolFrom::parents_list,
     .spreads = spreads_without_rank},
    {.name = "child of a spread process",
     .applies =
         [](S s) {
           return spreads(s) && s.inherited.list_is(ListState::unchanged) && s.inherited.saved.is_spread() &&
                  !s.context.has_bound;
         },
     .action = Action::lease,
     .pool_from = PoolFrom::parents_pool,
     .spreads = spreads_without_rank},
    {.name = "part of a lease",
     .applies = [](S s) { return asks_for_part_of_lease(s) || spreads_within_lease(s); },
     .action = Action::lease,
     .pool_from = PoolFrom::assignment,
     .spreads = spreads_at_users_word},
    {.name = "more than the lease has",
     .applies = [](S s) { return count_leased(s) > 0 && count_asked_for(s) > count_leased(s); },
     .action = Action::refuse,
     .diagnose =
         [](Arena& arena, S s) {
           return diagnose(arena, msg::kKeptOtherCount, {s.settings.gpus(), s.inherited.saved.assigned});
         }},
    {.name = "inherited assignment",
     .applies = [](S s) { return s.inherited.is_valid(); },
     .action = Action::keep,
     .pool_from = PoolFrom::parents_list},

    // The first binding in this family of processes.
    {.name = "lock",
     .applies = [](S s) { return s.locks(); },
     .action = Action::lease,
     .spreads = spreads_without_rank},
    {.name = "rank", .applies = has_fresh_rank, .action = Action::place},
};

constexpr Rule kRulesWithoutRank[] = {
    {.name = "rank is missing",
     .applies =
         [](S s) { return s.settings.set_by_user(Setting::rank_var) || s.settings.policy() == Policy::rank; },
     .action = Action::refuse,
     .diagnose =
         [](Arena& arena, S s) {
           if (!s.settings.set_by_user(Setting::rank_var)) return diagnose(arena, msg::kNoRank);
           return diagnose(arena, msg::kRankVariableUnset, {s.settings.text(Setting::rank_var)});
         }},
    {.name = "lone task with its own GPUs",
     .applies = is_lone_bound_task,
     .action = Action::adopt,
     .reason = "given by the scheduler"},
};

constexpr Rule kLastRules[] = {
    {.name = "no rank, and to be kept as it is",
     .applies = [](S s) { return s.settings.unranked() == Unranked::keep && !s.settings.asks_for_lease(); },
     .action = Action::skip,
     .reason = "it has no rank, and --unranked is keep",
     .diagnose =
         [](Arena& arena, S s) {
           if (!s.settings.mps() || !s.settings.set_by_user(Setting::mps)) return Diagnostic();
           return diagnose(arena, msg::kNoMps,
                           {"it has no rank and no lease", "start it with 'gpushim run --mps'"});
         }},
    {.name = "no rank", .applies = [](S) { return true; }, .action = Action::lease, .spreads = spreads},
};

}  // namespace

// The default of `gpushim run` is for the process that has the lease, so that a rank sees the same however it
// is started.
View view_of_rank(const Situation& s, const Rank& rank) {
  if (s.settings[Setting::view].source > Source::command) return s.settings.view();
  if (s.context.program.is_launcher || !s.settings.rank_variable().empty()) return View::only;
  // Lightning starts its own workers, and numbers them by LOCAL_RANK within the GPUs that it sees.
  const bool is_own_worker = rank.launcher->is_set_by_scripts && s.inherited.has_lease();
  return rank.launcher->rank_is_device_number || is_own_worker || selects_by_rank(s.context) ? View::rank
                                                                                             : View::only;
}

Span<RuleGroup> rule_groups(Arena& arena) {
  List<RuleGroup> groups(arena);
  const auto add_launchers = [&](When when, auto rules) {
    for (const Launcher& launcher : launchers()) {
      if (launcher.*rules != nullptr) groups.push({when, (launcher.*rules)()});
    }
  };
  groups.push({When::at_once, kFirstRules});
  add_launchers(When::if_certain, &Launcher::worker_rules);
  groups.push({When::if_certain, kRulesByInheritance});
  groups.push({When::at_init, kRulesWithoutRank});
  add_launchers(When::at_init, &Launcher::unranked_rules);
  groups.push({When::at_init, kLastRules});
  return groups;
}

}  // namespace gpushim
