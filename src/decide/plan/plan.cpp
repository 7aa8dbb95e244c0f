#include "decide/plan/plan.h"

#include <cassert>

#include "decide/pool/program_override.h"
#include "known/launchers/table.h"
#include "known/programs/model_servers.h"
#include "model/index_ranges.h"
#include "model/vendor.h"

namespace gpushim {
namespace {

VisibleList list_from(PoolFrom from, const Inheritance& inherited) {
  const SavedAssignment& saved = inherited.saved;
  switch (from) {
    case PoolFrom::list: break;
    case PoolFrom::assignment: return {saved.assigned, saved.pci_order};
    case PoolFrom::parents_list: return {saved.visible, saved.pci_order};
    case PoolFrom::before_narrowing:
    case PoolFrom::parents_pool: return saved.before;
    case PoolFrom::node: return {{}, inherited.list.pci_order};
  }
  return inherited.list;
}

std::optional<WrittenList> written_list(PoolFrom from, const Vendor& vendor, const Inheritance& inherited) {
  const bool is_written =
      inherited.list_state == ListState::narrowed || inherited.list_state == ListState::replaced;
  if (!is_written || (from != PoolFrom::assignment && from != PoolFrom::parents_list)) return {};
  const SavedAssignment& saved = inherited.saved;
  const VisibleList& list = inherited.list;
  const string_view text = list.text.value_or("");
  return WrittenList{vendor.translates_lists ? list.variable : vendor.list_variable, text,
                     vendor.translates_lists ? list.typed : text,
                     saved.view == View::rank ? "" : saved.assigned};
}

RankCount ranks_asked_for(Arena& arena, const Context& context) {
  for (const Launcher& launcher : launchers()) {
    if (launcher.ranks_asked_for != nullptr && launcher.is_run_by(context.program))
      return launcher.ranks_asked_for(arena, context);
  }
  return gpus_of_model_server(arena, context);
}

// Makes the inheritance what it would have been without its saved assignment.
void discard_saved(const Rule& rule, const Settings& settings, Inheritance& inherited) {
  inherited.saved_state = SavedState::absent;
  if (rule.pool_from != PoolFrom::before_narrowing) return;
  inherited.list = inherited.saved.before;
  inherited.list_restored = true;
  if (!inherited.saved.has_rank) return;
  // The rank is placed again, unless --rank-var now names another variable, or it has turned out to be a
  // copy.
  const Rank& rank = inherited.saved.rank;
  const bool is_copy = std::ranges::any_of(inherited.variables.all, [&](const RankVariable& variable) {
    return variable.rank.launcher == rank.launcher && variable.is_rank && !variable.is_live;
  });
  if (settings.set_by_user(Setting::rank_var)
          ? equals_ignoring_case(settings.text(Setting::rank_var), rank.variable)
          : !is_copy)
    inherited.fresh_rank = rank;
  inherited.rank_state = inherited.fresh_rank ? RankState::fresh : RankState::absent;
}

// The launcher that chooses this process's GPUs, unless the user has named a rank for it.
const Launcher* launcher_of_worker(const Context& context, const Settings& settings) {
  for (const Launcher& launcher : launchers()) {
    if (launcher.has_worker(context.environment) && !settings.set_by_user(Setting::rank_var))
      return &launcher;
  }
  return nullptr;
}

// Why the rule must not act before cuInit. Empty if it may act now.
string_view reason_to_wait(Arena& arena, When when, const Rule& rule, const Situation& situation) {
  const Stage stage = situation.context.stage;
  // `exec --lock` leases at once, so that it can wait, and can report a refusal by its exit status.
  if (when == When::at_once || stage == Stage::init || (stage == Stage::exec && situation.locks())) return {};
  if (situation.worker_of != nullptr) return arena.concat(situation.worker_of->name, " assigns GPUs later");
  if (when == When::at_init) return "no rank yet";
  return rule.action == Action::lease ? "a lease waits for cuInit" : "";
}

struct Decision {
  const Rule* rule = nullptr;
  const Rule* discarding_rule = nullptr;
  string_view reason_to_wait = {};
};

// Takes the first rule that applies. A rule may set the saved assignment aside instead, which changes
// `inherited`, and the search then goes on from there.
Decision find_rule(Arena& arena, const Situation& situation, Inheritance& inherited) {
  Decision decision;
  for (const RuleGroup& group : rule_groups(arena)) {
    for (const Rule& rule : group.rules) {
      if (!rule.applies(situation)) continue;
      decision.rule = &rule;
      decision.reason_to_wait = reason_to_wait(arena, group.when, rule, situation);
      if (rule.action != Action::discard_saved || !decision.reason_to_wait.empty()) return decision;
      decision.discarding_rule = &rule;
      discard_saved(rule, situation.settings, inherited);
    }
  }
  assert(arena.exhausted() && "the last rule always applies");
  return {};
}

// Only a new assignment can be for a rank that has had one already.
std::optional<Rank> rank_for(Action action, const Inheritance& inherited) {
  return action == Action::place || action == Action::lease ? inherited.rank() : inherited.fresh_rank;
}

View view_for(Action action, const Situation& situation) {
  const std::optional<Rank> rank = situation.inherited.rank();
  if (action == Action::keep) return situation.inherited.saved.view;
  return action == Action::place && rank ? view_of_rank(situation, *rank) : situation.settings.view();
}

AssignedBy owner_of_pool(PoolFrom from, const SavedAssignment& saved) {
  if (from == PoolFrom::assignment) return saved.assigned_by;
  return from == PoolFrom::parents_pool ? saved.parent_assigned_by : AssignedBy::nothing;
}

// A daemon on another node passes on a saved assignment whose lease is elsewhere, so that its ranks can
// refuse.
bool is_of_no_use(const Inheritance& inherited) {
  return inherited.saved_state == SavedState::foreign ? !inherited.lease_is_elsewhere
                                                      : inherited.list_restored;
}

string_view who_needs_identity(const Settings& settings) {
  if (settings.map() == Map::closest) return "--map closest";
  return settings.binds_cpus() ? "--cpu-bind closest" : settings.picks_nics() ? "--nic closest" : "";
}

PoolQuery query_for(const Plan& plan, PoolFrom from, const Context& context, const Settings& settings,
                    const Inheritance& inherited) {
  // An assignment, or a launcher's choice for its worker, has been through --devices already.
  const bool is_new_pool = plan.action != Action::keep && plan.action != Action::look &&
                           plan.parent_assigned_by == AssignedBy::nothing && !plan.rule->for_worker;
  return {.list = list_from(from, inherited),
          .devices = is_new_pool || plan.divides_lease() ? settings.text(Setting::devices) : "",
          // If there is a saved assignment, a parent has chosen from them already.
          .devices_may_be_absent = !settings.is_firm(Setting::devices) || plan.saved,
          .written = written_list(from, *context.vendor, inherited),
          .for_lease = plan.action == Action::lease || plan.action == Action::hold,
          .keeps_to_allocation = is_new_pool,
          .identity_needed_by = plan.action == Action::place ? who_needs_identity(settings) : ""};
}

// The view `rank` shows a rank its whole pool, which only some drivers can do with MIG instances. Until the
// driver has been asked, such a rank sees its own instance alone.
Value pool_to_show(const Plan& plan, const Context& context) {
  if (plan.view != View::rank || context.program.is_launcher) return {};
  if (plan.action == Action::place) return plan.pool.list.text.value_or("");
  const std::optional<SavedAssignment>& saved = plan.saved;
  const bool sees_only_its_own = plan.action == Action::keep && saved && saved->view == View::rank &&
                                 saved->assigned_by == AssignedBy::rank &&
                                 count_entries(saved->visible) < saved->pool_size;
  return sees_only_its_own ? Value(saved->before.text.value_or("")) : Value();
}

// `status` must be no client: a daemon would retire another user's server for it, or keep it waiting.
MpsRole mps_role(const Plan& plan, const Context& context, const Settings& settings) {
  const bool has_numbers = !context.vendor->numbers_in(plan.pool.list).empty();
  if (plan.action == Action::look) return has_numbers ? MpsRole::numbers_gpus : MpsRole::ignored;
  if (settings.mps() && plan.action != Action::hold) return MpsRole::ignored;
  return has_numbers && plan.saved && plan.saved->lease ? MpsRole::came_later : MpsRole::numbers_gpus;
}

Needs needs_for(const Plan& plan, const Context& context, const Evidence& evidence,
                const Settings& settings) {
  const PoolQuery& query = plan.pool;
  // An inherited assignment's GPUs matter only at cuInit, where they are compared with what the driver shows.
  const bool spelling_will_do =
      plan.action == Action::keep && context.stage != Stage::init &&
      !(query.written && needs_identity(*query.written, query.list.text.value_or("")));
  if (!plan.makes_pool || spelling_will_do) return {};
  Needs needs = needs_of(plan.pool, context, evidence);
  // An inherited assignment is checked against --devices too, although that does not narrow it.
  needs.identity |= plan.action == Action::keep && has_uuids(settings.text(Setting::devices));
  needs.mps_gpus = plan.action != Action::keep || (plan.saved && plan.saved->presumed_gpus > 0);
  needs.mps = mps_role(plan, context, settings);
  // A job's own daemon is given the UUIDs of its whole pool.
  if (settings.mps() && context.stage == Stage::init) {
    needs.identity = needs.verifies_numbers = true;
    if (plan.action == Action::keep && plan.saved && plan.saved->has_rank && plan.saved->before.text)
      needs.numbered_list = context.vendor->numbers_in(plan.saved->before);
  }
  needs.pool_to_show = pool_to_show(plan, context);
  const bool is_locating = !plan.pool.identity_needed_by.empty();
  needs.nics = is_locating && settings.picks_nics();
  needs.cpus = is_locating && (settings.map() == Map::closest || settings.binds_cpus());
  needs.nearness =
      plan.action == Action::place && !settings.is_firm(Setting::map) && plan.rank && plan.rank->size > 0;
  needs.identity |= evidence.launch_needs_identity;
  return needs;
}

// Listing graphics devices takes no lease, except that a worker is spread within its job's, which takes
// nothing from anyone. And a program that hides its GPUs from CUDA may still render on them.
void adapt_to_graphics(Plan& plan, const Situation& s) {
  if (plan.action == Action::lease && !plan.spreads_within_lease()) {
    plan.action = Action::look;
    plan.pool.for_lease = false;
  } else if (plan.saved && hides_all_gpus(s.inherited.list.text) && s.settings.policy() != Policy::off) {
    plan.action = Action::look;
    plan.pool = {.list = list_from(PoolFrom::assignment, s.inherited)};
  }
}

}  // namespace

// The deciding rule says what to do and where the pool comes from, and that in turn says which facts of the
// machine must be read.
Plan make_plan(Arena& arena, const Context& context, const Evidence& evidence, const Settings& settings) {
  Inheritance inherited = classify(arena, context, evidence, settings);
  const Situation situation{context, evidence, settings, inherited, launcher_of_worker(context, settings)};
  const Decision decision = find_rule(arena, situation, inherited);
  if (decision.rule == nullptr) return {};
  const Rule& rule = *decision.rule;
  const bool waits = !decision.reason_to_wait.empty();
  const PoolFrom from = waits ? PoolFrom::list : rule.pool_from;
  const bool reads_ranks = rule.reads_ranks && !(waits && situation.worker_of != nullptr);
  Plan plan{
      .rule = &rule,
      .discarding_rule = decision.discarding_rule,
      .action = waits ? Action::defer : rule.action,
      .reason = waits ? decision.reason_to_wait : rule.reason,
      .diagnostic = !waits && rule.diagnose != nullptr ? rule.diagnose(arena, situation) : Diagnostic(),
      .rank_variables = reads_ranks ? inherited.variables.all : Span<RankVariable>(),
      .rank = reads_ranks ? rank_for(rule.action, inherited) : std::nullopt,
      .view = view_for(rule.action, situation),
      .scope = inherited.scope,
      .saved = inherited.is_valid() ? std::optional(inherited.saved) : std::nullopt,
      .parent_assigned_by = owner_of_pool(from, inherited.saved),
      .spreads = rule.spreads != nullptr && rule.spreads(situation),
      .ranks_asked_for = context.sizes_job ? ranks_asked_for(arena, context) : 0,
      .restores_list = rule.undo == Undo::always || (rule.undo != Undo::never && inherited.list_restored),
      .drops_saved = rule.undo == Undo::always || (rule.undo != Undo::never && is_of_no_use(inherited))};
  plan.pool = query_for(plan, from, context, settings, inherited);
  if (context.graphics_devices) adapt_to_graphics(plan, situation);
  plan.makes_pool = plan.action != Action::refuse && plan.action != Action::skip &&
                    plan.action != Action::watch && !waits &&
                    (plan.action != Action::keep || context.stage == Stage::init || plan.pool.written);
  plan.needs = needs_for(plan, context, evidence, settings);
  return plan;
}

std::optional<Rank> own_rank(Arena& arena, const Context& context, const Settings& settings) {
  const Inheritance inherited = classify(arena, context, {}, settings);
  return inherited.rank() ? inherited.rank() : inherited.variables.first_rank();
}

}  // namespace gpushim
