#include "decide/plan/rules.h"

#include "base/catalogue.h"
#include "known/launchers/ray.h"
#include "known/launchers/spark.h"
#include "known/programs/exemptions.h"
#include "known/schedulers/slurm.h"
#include "model/vendor.h"

namespace gpushim {
namespace {

using S = const Situation&;

bool is_for(S s, Purpose purpose) { return s.context.purpose == purpose; }
bool at_load(S s) { return s.context.stage == Stage::load; }
bool at_init(S s) { return s.context.stage == Stage::init; }
bool locks(S s) { return s.settings.policy() == Policy::lock; }
bool list_is(S s, ListState state) { return s.inherited.is_valid() && s.inherited.list_state == state; }
bool inherits_lease(S s) { return s.inherited.is_valid() && s.inherited.record.lease; }
bool is_inner_rank(S s) { return s.inherited.record.parent_assigned_by != AssignedBy::nothing; }
bool has_fresh_rank(S s) { return s.inherited.rank_state == RankState::fresh; }

bool in_ray_worker(S s) {
  return ray::is_worker(s.context.environment) && !s.settings.set_by_user(Setting::rank_var);
}

// Ray gives a job's entrypoint no list, and the ordinary rules then apply.
bool ray_has_chosen(S s) { return in_ray_worker(s) && s.inherited.list.text; }

// The rank was bound before these settings were made, before it was clear that it would start a launcher, or
// before the driver had said which GPUs work.
bool was_bound_too_early(S s) {
  const AssignedBy assigned_by = s.inherited.record.assigned_by;
  const bool now_launches = s.context.program.is_launcher && assigned_by == AssignedBy::rank;
  return s.inherited.rank_state == RankState::same && assigned_by != AssignedBy::lease &&
         list_is(s, ListState::unchanged) &&
         (s.inherited.settings_changed || now_launches || s.evidence.record_is_outdated);
}

// How many GPUs the parent leased, if this process may divide them. Otherwise 0.
int count_leased(S s) {
  const Record& record = s.inherited.record;
  const bool is_leased = s.inherited.is_valid() && record.assigned_by == AssignedBy::lease;
  return is_leased && !record.is_spread() ? count_entries(record.assigned) : 0;
}

int count_asked_for(S s) {
  return s.settings.set_by_user(Setting::gpus) ? std::max(s.settings.gpus(), 0) : 0;
}

bool asks_for_part_of_lease(S s) { return count_asked_for(s) > 0 && count_asked_for(s) < count_leased(s); }

// A site's default must not take GPUs from a program that leased several for itself.
bool spreads_within_lease(S s) {
  return spreads(s.context, s.settings) && s.settings.set_by_user(Setting::unranked) && count_leased(s) > 1 &&
         !s.inherited.record.has_rank && !s.context.has_bound && list_is(s, ListState::unchanged);
}

// The policy has become `lock` since the process's GPUs were chosen by rank, so they are not leased.
bool locks_inside_rank(S s) { return locks(s) && s.inherited.is_valid() && !inherits_lease(s); }

// Its own `exec --lock` still leases for it, since that names this very program.
bool is_left_exempt(S s) {
  const bool is_told_to_lease =
      locks(s) && s.settings.set_by_user(Setting::policy) && !at_load(s) && !s.context.in_library;
  return !is_told_to_lease && is_exempt(s.context.program, s.settings.text(Setting::exempt));
}

bool inherits_rank_view(S s) { return s.inherited.is_valid() && s.inherited.record.view == View::rank; }

bool was_narrowed_by_rank(S s) {
  const Record& record = s.inherited.record;
  return list_is(s, ListState::unchanged) && record.has_rank && record.assigned_by != AssignedBy::lease;
}

bool is_lone_bound_task(S s) {
  const std::optional<Rank> rank = s.inherited.variables.first_rank();
  const Value list = s.inherited.list.text;
  if (!rank || !list) return false;
  if (s.settings.set_by_user(Setting::gpus) || s.settings.set_by_user(Setting::devices)) return false;
  if (spreads(s.context, s.settings) && s.settings.set_by_user(Setting::unranked)) return false;
  if (count_entries(*list) > 1 && slurm::is_only_task_of_step(s.context)) return true;
  return rank->launcher->binding_of_task(s.context.environment, count_entries(*list)).is_bound;
}

// A user who sets these wants a lease, whatever the site's default for processes without a rank.
bool asks_for_lease(S s) {
  const Settings& settings = s.settings;
  return !settings.set_by_user(Setting::unranked) &&
         std::ranges::any_of(std::array{Setting::gpus, Setting::devices, Setting::share, Setting::min_free,
                                        Setting::memory, Setting::wait},
                             [&](Setting setting) { return settings.set_by_user(setting); });
}

bool is_left_to_spark(S s) {
  return spark::runs_tasks(s.context) && !s.settings.set_by_user(Setting::unranked) && !asks_for_lease(s);
}

constexpr Rule kRules[] = {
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
     .reads_ranks = false},
    {.name = "policy off",
     .applies = [](S s) { return s.settings.policy() == Policy::off; },
     .action = Action::skip,
     .reason = "the policy is off",
     .reads_ranks = false},
    {.name = "exempt program",
     .applies = is_left_exempt,
     .action = Action::skip,
     .reason = "the program is exempt",
     .reads_ranks = false},
    {.name = "launcher at cuInit",
     .applies = [](S s) { return s.context.program.is_launcher && at_init(s); },
     .action = Action::skip,
     .reason = "launchers keep every GPU for their ranks",
     .reads_ranks = false},
    // A lease of the profiler's own would be missing to its program.
    {.name = "profiler at cuInit",
     .applies =
         [](S s) { return at_init(s) && has_word(s.context.vendor->profilers, s.context.program.name); },
     .action = Action::skip,
     .reason = "a profiler leaves the GPUs to the program that it starts",
     .reads_ranks = false},
    {.name = "bad setting",
     .applies = [](S s) { return static_cast<bool>(s.settings.error); },
     .action = Action::refuse,
     .diagnose = [](Arena&, S s) { return s.settings.error; },
     .reads_ranks = false},

    // Slurm gives each task its GPUs anew, so the task would wait for ever for those that srun has leased.
    {.name = "run in front of srun",
     .applies =
         [](S s) { return s.context.sizes_job && locks(s) && slurm::chooses_gpus_of_tasks(s.context); },
     .action = Action::refuse,
     .diagnose = [](Arena& arena, S) { return diagnose(arena, msg::kRunBeforeSrun); },
     .reads_ranks = false},

    // Ray sets the list after its worker has started, and a worker that finds it narrowed before then dies.
    {.name = "Ray has not chosen yet",
     .applies = [](S s) { return in_ray_worker(s) && (at_load(s) || (!at_init(s) && !locks(s))); },
     .action = Action::defer,
     .reason = "Ray assigns GPUs later",
     .reads_ranks = false},
    {.name = "Ray does not choose",
     .applies = [](S s) { return in_ray_worker(s) && ray::leaves_choice_to_program(s.context); },
     .action = Action::skip,
     .reason = "Ray was told to leave the choice to the program",
     .reads_ranks = false},
    {.name = "CUDA before Ray's choice",
     .applies =
         [](S s) { return in_ray_worker(s) && !ray_has_chosen(s) && ray::is_child_of_raylet(s.context); },
     .action = Action::skip,
     .reason = "Ray has not given it a GPU",
     .diagnose = [](Arena& arena, S) { return diagnose(arena, msg::kRayHasNotChosen); },
     .reads_ranks = false},
    {.name = "Ray hid the GPUs",
     .applies = [](S s) { return ray_has_chosen(s) && hides_all_gpus(s.inherited.list.text); },
     .action = Action::skip,
     .reason = "Ray hid every GPU",
     .diagnose = [](Arena& arena, S) { return diagnose(arena, msg::kRayHidGpus); },
     .reads_ranks = false},
    {.name = "child of a Ray worker",
     .applies = [](S s) { return ray_has_chosen(s) && list_is(s, ListState::unchanged); },
     .action = Action::keep,
     .reads_ranks = false,
     .for_worker = true},
    {.name = "Ray chose within a lease",
     .applies = [](S s) { return ray_has_chosen(s) && inherits_lease(s) && list_is(s, ListState::narrowed); },
     .action = Action::adopt,
     .reason = "given by Ray",
     .reads_ranks = false,
     .for_worker = true},
    {.name = "Ray chose anew",
     .applies = [](S s) { return ray_has_chosen(s) && s.inherited.is_valid(); },
     .action = Action::discard_record},
    {.name = "lock within Ray's choice",
     .applies = [](S s) { return ray_has_chosen(s) && locks(s); },
     .action = Action::lease,
     .reads_ranks = false,
     .for_worker = true},
    {.name = "Ray's choice",
     .applies = ray_has_chosen,
     .action = Action::adopt,
     .reason = "given by Ray",
     .reads_ranks = false,
     .for_worker = true},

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
         [](S s) { return s.inherited.lease_is_elsewhere && locks(s) && s.inherited.variables.first_rank(); },
     .action = Action::refuse,
     .diagnose = [](Arena& arena, S s) { return diagnose(arena, msg::kLeaseElsewhere, {s.context.host}); }},

    // A rank of an inner launcher.
    {.name = "rank within a rank that sees its pool",
     .applies =
         [](S s) {
           return has_fresh_rank(s) && inherits_rank_view(s) && s.settings.view() == View::rank &&
                  !locks_inside_rank(s) && s.inherited.record.assigned_by == AssignedBy::rank;
         },
     .action = Action::keep,
     .pool_from = PoolFrom::parents_list},
    {.name = "inner launcher made its own pool",
     .applies =
         [](S s) {
           return has_fresh_rank(s) && list_is(s, ListState::replaced) && !inherits_lease(s) &&
                  !inherits_rank_view(s);
         },
     .action = Action::discard_record},
    {.name = "inner rank",
     .applies = [](S s) { return has_fresh_rank(s) && s.inherited.is_valid() && !locks_inside_rank(s); },
     .action = Action::place,
     .pool_from = PoolFrom::assignment},

    // A child of a bound process, or that process again at a later stage.
    {.name = "inner rank was bound too early",
     .applies = [](S s) { return was_bound_too_early(s) && is_inner_rank(s) && !locks_inside_rank(s); },
     .action = Action::place,
     .pool_from = PoolFrom::before_narrowing},
    {.name = "rank was bound too early",
     .applies = [](S s) { return was_bound_too_early(s) && !is_inner_rank(s); },
     .action = Action::discard_record,
     .pool_from = PoolFrom::before_narrowing},
    {.name = "lock inside a rank, at load",
     // A list that the program has changed is first overruled, or obeyed, like any other.
     .applies =
         [](S s) {
           return locks_inside_rank(s) && at_load(s) &&
                  (has_fresh_rank(s) || list_is(s, ListState::unchanged));
         },
     .action = Action::defer,
     .reason = "a lease waits for cuInit"},
    {.name = "lock within the rank's pool",
     .applies =
         [](S s) {
           return locks_inside_rank(s) && !at_load(s) && s.inherited.rank_state == RankState::same &&
                  (list_is(s, ListState::unchanged) || list_is(s, ListState::removed));
         },
     .action = Action::lease,
     .pool_from = PoolFrom::before_narrowing},
    {.name = "lock within the parent's GPUs",
     .applies = [](S s) { return locks_inside_rank(s) && !at_load(s); },
     .action = Action::lease,
     .pool_from = PoolFrom::parents_list},
    {.name = "spread within a lease",
     .applies = spreads_within_lease,
     .action = Action::lease,
     .pool_from = PoolFrom::assignment},
    {.name = "child of a spread process",
     .applies =
         [](S s) {
           return spreads(s.context, s.settings) && list_is(s, ListState::unchanged) &&
                  s.inherited.record.is_spread() && !s.context.has_bound;
         },
     .action = Action::lease,
     .pool_from = PoolFrom::before_narrowing},
    {.name = "part of a lease, before cuInit",
     .applies = [](S s) { return asks_for_part_of_lease(s) && (at_load(s) || (!at_init(s) && !locks(s))); },
     .action = Action::defer,
     .reason = "a lease waits for cuInit"},
    {.name = "part of a lease",
     .applies = asks_for_part_of_lease,
     .action = Action::lease,
     .pool_from = PoolFrom::assignment},
    {.name = "more than the lease has",
     .applies = [](S s) { return count_leased(s) > 0 && count_asked_for(s) > count_leased(s); },
     .action = Action::refuse,
     .diagnose =
         [](Arena& arena, S s) {
           return diagnose(arena, msg::kKeptOtherCount, {s.settings.gpus(), s.inherited.record.assigned});
         }},
    {.name = "inherited assignment",
     .applies = [](S s) { return s.inherited.is_valid(); },
     .action = Action::keep,
     .pool_from = PoolFrom::parents_list},

    // The first binding in this family of processes.
    {.name = "lock at load",
     .applies = [](S s) { return locks(s) && at_load(s); },
     .action = Action::defer,
     .reason = "a lease waits for cuInit"},
    {.name = "lock", .applies = locks, .action = Action::lease},
    {.name = "rank", .applies = has_fresh_rank, .action = Action::place},
    {.name = "no rank yet",
     .applies = [](S s) { return !at_init(s); },
     .action = Action::defer,
     .reason = "no rank yet"},
    {.name = "rank variable unset",
     .applies = [](S s) { return s.settings.set_by_user(Setting::rank_var); },
     .action = Action::refuse,
     .diagnose =
         [](Arena& arena, S s) {
           return diagnose(arena, msg::kRankVariableUnset, {s.settings.text(Setting::rank_var)});
         }},
    {.name = "rank policy without a rank",
     .applies = [](S s) { return s.settings.policy() == Policy::rank; },
     .action = Action::refuse,
     .diagnose = [](Arena& arena, S) { return diagnose(arena, msg::kNoRank); }},
    {.name = "lone task with its own GPUs",
     .applies = is_lone_bound_task,
     .action = Action::adopt,
     .reason = "given by the scheduler"},
    // Spark's addresses count in all that the executor sees. A task may also put its own into the list.
    {.name = "Spark's choice",
     .applies = [](S s) { return is_left_to_spark(s) && s.inherited.list.text; },
     .action = Action::adopt,
     .reason = "given by Spark",
     .for_worker = true},
    {.name = "Spark tells the task",
     .applies = is_left_to_spark,
     .action = Action::skip,
     .reason = "Spark tells each task which GPU to use"},
    {.name = "no rank, and to be kept as it is",
     .applies = [](S s) { return s.settings.unranked() == Unranked::keep && !asks_for_lease(s); },
     .action = Action::skip,
     .reason = "it has no rank, and --unranked is keep",
     .diagnose =
         [](Arena& arena, S s) {
           if (!s.settings.mps() || !s.settings.set_by_user(Setting::mps)) return Diagnostic();
           return diagnose(arena, msg::kNoMps,
                           {"it has no rank and no lease", "start it with 'gpushim run --mps'"});
         }},
    {.name = "no rank", .applies = [](S) { return true; }, .action = Action::lease},
};

}  // namespace

Span<Rule> rules() { return kRules; }

// `gpushim run` takes the whole job's lease at this stage too, if the library cannot enter its program.
bool spreads(const Context& context, const Settings& settings) {
  return settings.unranked() == Unranked::spread && context.stage == Stage::init &&
         (context.in_library || settings.policy() != Policy::lock);
}

}  // namespace gpushim
