#include "decide/plan/rank_variables.h"

#include "base/catalogue.h"
#include "known/launchers/table.h"
#include "known/rank_origin.h"
#include "model/quantities.h"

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
  const Passage passage = trace_variable(context.lineage, context.environment, variable.rank.variable);
  variable.other_launchers = passage.other_launchers;
  if (passage.is_left_over)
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
    string_view value = environment[launcher.rank_variable];
    if (value == "0" && launcher.rank_variable == kLocalRank && environment.has(kTrueRankVariable))
      value = environment[kTrueRankVariable] == "-1" ? "" : environment[kTrueRankVariable];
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

}  // namespace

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

}  // namespace gpushim
