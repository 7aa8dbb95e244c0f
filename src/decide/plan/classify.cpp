// Classifies what a process has inherited. The table in rules.h then says what to do about it.
#include "decide/plan/rules.h"

#include "base/catalogue.h"
#include "known/launchers/table.h"
#include "known/rank_origin.h"
#include "known/saved_text.h"
#include "known/schedulers/slurm.h"
#include "model/quantities.h"
#include "model/rank.h"
#include "model/vendor.h"

namespace gpushim {
namespace {

// Nothing if the value is no number.
std::optional<Rank> parse_rank(const Environment& environment, const RankVariable& variable) {
  Rank rank = variable.rank;
  const Launcher& launcher = *rank.launcher;
  string_view text = clean_value(variable.value);
  if (has_prefix(text, launcher.rank_prefix)) text = skip(text, launcher.rank_prefix.size());
  rank.number = parse_int(text).value_or(-1) - launcher.first_rank;
  if (rank.number < 0) return {};
  rank.size = launcher.local_size != nullptr
                  ? launcher.local_size(environment)
                  : parse_int(trim(environment[launcher.size_variable])).value_or(0);
  if (rank.number > INT32_MAX / 2) return {};
  if (rank.size <= rank.number) rank.size = 0;  // left over from another launch
  if (launcher.ranks_before != nullptr) rank.before = launcher.ranks_before(environment, rank.number) % 65536;
  return rank;
}

string_view why_no_rank(const Context& context, const RankVariable& variable, string_view rank_var) {
  if (!rank_var.empty())
    return equals_ignoring_case(rank_var, variable.rank.variable) ? "" : "--rank-var names another";
  const auto ask_launcher = variable.rank.launcher->why_no_rank;
  if (const string_view why = ask_launcher != nullptr ? ask_launcher(context) : ""; !why.empty()) return why;
  return clean_value(variable.value) == "-1" ? "-1 means no rank" : "";
}

// Scripts and container plugins copy a launcher's rank into LOCAL_RANK, even where that is no rank. A loop
// that numbers its own processes may hit on the same number, but it sets the variable later, and starts no
// launcher. Under the policy `rank`, a copy is better than a refusal.
bool is_copy(const Context& context, const Settings& settings, const RankVariable& variable,
             Span<RankVariable> all) {
  if (settings.policy() == Policy::rank && !context.program.is_launcher) return false;
  return variable.rank.launcher->is_set_by_scripts && variable.rank.size == 0 &&
         std::ranges::any_of(all, [&](const RankVariable& original) {
           return &original != &variable && original.value == variable.value &&
                  (context.program.is_launcher ||
                   arrived_together(context.lineage, context.environment, variable.rank.variable,
                                    original.rank.variable));
         });
}

void trace_origin(const Context& context, const Settings& settings, RankVariable& variable,
                  Span<RankVariable> all) {
  const VariablePath path = trace_variable(context.lineage, context.environment, variable.rank.variable);
  variable.other_launchers = path.other_launchers;
  if (path.is_left_over)
    variable.ignored_because = "it came with the job, and its launcher did not start this";
  if (is_copy(context, settings, variable, all))
    variable.ignored_because = "it is a copy of another launcher's variable";
  variable.is_live = variable.ignored_because.empty();
}

// A variable's name may be typed in any letter case, like every other setting.
string_view value_in_any_case(const Environment& environment, string_view name) {
  string_view found = environment[name];
  environment.for_each("", [&](string_view other, string_view value) {
    if (found.empty() && equals_ignoring_case(other, name)) found = value;
  });
  return found;
}

List<RankVariable> find_rank_variables(Arena& arena, const Environment& environment, string_view rank_var) {
  List<RankVariable> found(arena);
  const auto is_listed = [&](string_view name) {
    return std::any_of(found.begin(), found.end(), [&](const RankVariable& earlier) {
      return equals_ignoring_case(earlier.rank.variable, name);
    });
  };
  for (const Launcher& launcher : launchers()) {
    const string_view value = environment[launcher.rank_variable];
    if (value.empty() || is_listed(launcher.rank_variable)) continue;
    if (launcher.marker_variable.empty() || environment.has(launcher.marker_variable))
      found.push({{&launcher, launcher.rank_variable}, value});
  }
  if (!rank_var.empty() && !is_listed(rank_var)) {
    const string_view value = value_in_any_case(environment, rank_var);
    if (!clean_value(value).empty()) found.push({{&kUnlistedLauncher, rank_var}, value});
  }
  return found;
}

// With a `rank_var`, only that variable can be a rank.
RankVariables read_ranks(Arena& arena, const Context& context, const Settings& settings) {
  const string_view rank_var = settings.rank_variable();
  const List<RankVariable> variables = find_rank_variables(arena, context.environment, rank_var);
  bool has_rank = false;
  for (RankVariable& variable : variables) {
    variable.ignored_because = why_no_rank(context, variable, rank_var);
    if (!variable.ignored_because.empty()) continue;
    if (const auto rank = parse_rank(context.environment, variable)) {
      variable.rank = *rank;
      variable.is_rank = has_rank = true;
      if (rank_var.empty()) trace_origin(context, settings, variable, variables);
    } else if (has_rank) {
      variable.ignored_because = "it is no number";
    } else {
      return {{variables.begin(), &variable},
              diagnose(arena, msg::kBadRank, {variable.rank.variable, variable.value})};
    }
  }
  return {variables, {}};
}

Text<64> signature(const Rank& rank) {
  Text<64> text;
  return text << rank.launcher->key << '=' << rank.number << '/' << rank.size;
}

Scope scope_of(const Context& context) {
  const auto id_in = [&](string_view variable) {
    const auto number = parse_number(context.environment[variable]);
    return number ? *number + 1 : 0;
  };
  return {hash_text(context.host), id_in("SLURM_JOB_ID"), id_in("SLURM_STEP_ID")};
}

ListState compare_list(Value list, const SavedAssignment& saved) {
  if (!list) return ListState::removed;
  if (*list == saved.visible) return ListState::unchanged;
  return is_part_of(*list, saved.assigned) ? ListState::narrowed : ListState::replaced;
}

void classify_saved(Arena& arena, const Context& context, const Evidence& evidence, const Settings& settings,
                    Inheritance& inherited) {
  const SavedAssignment& saved = inherited.saved;
  const Scope& here = inherited.scope;
  const bool same_host = here.host == saved.scope.host || evidence.lease_is_here;
  const bool same_job = here.job == saved.scope.job;
  const bool slurm_chose_anew =
      (!same_job || here.step != saved.scope.step) && slurm::gave_gpus(context.environment);
  const bool holds_here = same_host && same_job && !slurm_chose_anew;
  inherited.list = context.vendor->read_variables(arena, context, {&saved, holds_here});
  if (holds_here) {
    inherited.saved_state = SavedState::valid;
    inherited.list_state = compare_list(inherited.list.text, saved);
    inherited.settings_changed = settings.placement_digest() != saved.settings_digest;
    return;
  }
  inherited.saved_state = SavedState::foreign;
  if (slurm_chose_anew) return;
  inherited.lease_is_elsewhere = !same_host && saved.lease && (same_job || saved.scope.job == 0);
  // The launcher has copied another process's narrowed list to this one.
  inherited.list_restored = inherited.list.text == saved.visible;
  if (inherited.list_restored) inherited.list = saved.before;
}

bool is_fresh(const Rank& rank, const Context& context, const Inheritance& inherited) {
  if (!inherited.is_valid()) return true;
  const SavedAssignment& saved = inherited.saved;
  const Launcher& launcher = *rank.launcher;
  // Scripts copy their rank into LOCAL_RANK.
  if (launcher.is_set_by_scripts && saved.has_rank && rank.number == saved.rank.number) return false;
  // An inner launcher of the same kind may hand out the very numbers that it was started with.
  if (!context.program.is_launcher && has_word(launcher.programs, saved.launcher_command)) return true;
  if (launcher.numbers_each_step_anew && inherited.scope.step != saved.scope.step) return true;
  return !has_word(saved.ranks_seen, signature(rank), ',');
}

// Finds the innermost rank that no saved assignment accounts for, and notes why each other one is passed
// over.
void classify_rank(Arena& arena, const Context& context, const Settings& settings, Inheritance& inherited) {
  const RankVariables found = read_ranks(arena, context, settings);
  const bool alone_counts = settings.policy() == Policy::rank || settings.set_by_user(Setting::rank_var);
  const List<RankVariable> variables(arena, found.all);
  RankVariable* innermost = nullptr;
  for (RankVariable& variable : variables) {
    if (!variable.is_rank || !variable.is_live) continue;
    if (!is_fresh(variable.rank, context, inherited)) {
      variable.ignored_because = "the inherited assignment has accounted for it";
    } else if (variable.rank.size == 1 && variable.rank.before == 0 && !alone_counts) {
      variable.ignored_because = "it is alone on this node";
    } else {
      variable.ignored_because = "an inner launcher's rank wins";
      if (innermost == nullptr || variable.other_launchers < innermost->other_launchers)
        innermost = &variable;
    }
  }
  if (innermost != nullptr) {
    innermost->ignored_because = {};
    inherited.fresh_rank = innermost->rank;
  }
  inherited.variables = {variables, found.error};
  if (inherited.fresh_rank) {
    inherited.rank_state = RankState::fresh;
  } else if (inherited.is_valid() && inherited.saved.has_rank) {
    inherited.rank_state = RankState::same;
  }
}

}  // namespace

Inheritance classify(Arena& arena, const Context& context, const Evidence& evidence,
                     const Settings& settings) {
  Inheritance inherited{.scope = scope_of(context), .list = context.vendor->list_in(arena, context)};
  const std::optional<SavedAssignment> saved = parse_saved(arena, context.saved);
  if (saved && saved->vendor_tag == context.vendor->saved_tag) {
    inherited.saved = *saved;
    classify_saved(arena, context, evidence, settings, inherited);
  }
  classify_rank(arena, context, settings, inherited);
  return inherited;
}

string_view list_ranks_seen(Arena& arena, Span<RankVariable> variables) {
  TextBuilder seen(arena);
  for (const RankVariable& variable : variables) {
    if (variable.is_rank) seen.separate(",") << signature(variable.rank);
  }
  return seen;
}

}  // namespace gpushim
