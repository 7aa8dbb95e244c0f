#include "decide/plan/classify.h"

#include "decide/plan/rank_variables.h"
#include "known/record_text.h"
#include "known/schedulers/slurm.h"
#include "model/vendor.h"

namespace gpushim {
namespace {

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

ListState compare_list(Value list, const Record& record) {
  if (!list) return ListState::removed;
  if (*list == record.visible) return ListState::unchanged;
  return is_part_of(*list, record.assigned) ? ListState::narrowed : ListState::replaced;
}

void classify_record(Arena& arena, const Context& context, const Evidence& evidence, const Settings& settings,
                     Inheritance& inherited) {
  const Record& record = inherited.record;
  const Scope& here = inherited.scope;
  const bool same_host = here.host == record.scope.host || evidence.lease_is_here;
  const bool same_job = here.job == record.scope.job;
  const bool slurm_chose_anew =
      (!same_job || here.step != record.scope.step) && slurm::gave_gpus(context.environment);
  const bool holds_here = same_host && same_job && !slurm_chose_anew;
  inherited.list = context.vendor->read_variables(arena, context, {&record, holds_here});
  if (holds_here) {
    inherited.record_state = RecordState::valid;
    inherited.list_state = compare_list(inherited.list.text, record);
    inherited.settings_changed = settings.placement_digest() != record.settings_digest;
    return;
  }
  inherited.record_state = RecordState::foreign;
  if (slurm_chose_anew) return;
  inherited.lease_is_elsewhere = !same_host && record.lease && (same_job || record.scope.job == 0);
  // The launcher has copied another process's narrowed list to this one.
  inherited.list_restored = inherited.list.text == record.visible;
  if (inherited.list_restored) inherited.list = record.before;
}

bool is_fresh(const Rank& rank, const Context& context, const Settings& settings,
              const Inheritance& inherited) {
  if (!inherited.is_valid()) return true;
  const Record& record = inherited.record;
  const Launcher& launcher = *rank.launcher;
  // Scripts copy their rank into LOCAL_RANK, and --zero-rank sets it to 0.
  const bool is_echo =
      (record.has_rank && rank.number == record.rank.number) || (rank.number == 0 && settings.zero_rank());
  if (launcher.is_set_by_scripts && is_echo) return false;
  // An inner launcher of the same kind may hand out the very numbers that it was started with.
  if (!context.program.is_launcher && has_word(launcher.programs, record.launcher_command)) return true;
  if (launcher.numbers_each_step_anew && inherited.scope.step != record.scope.step) return true;
  return !has_word(record.ranks_seen, signature(rank), ',');
}

// Finds the innermost rank that no record accounts for, and notes why each other one is passed over.
void classify_rank(Arena& arena, const Context& context, const Settings& settings, Inheritance& inherited) {
  const RankVariables found = read_ranks(arena, context, settings);
  const bool alone_counts = settings.policy() == Policy::rank || settings.set_by_user(Setting::rank_var);
  const List<RankVariable> variables(arena, found.all);
  RankVariable* innermost = nullptr;
  for (RankVariable& variable : variables) {
    if (!variable.is_rank || !variable.is_live) continue;
    if (!is_fresh(variable.rank, context, settings, inherited)) {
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
  } else if (inherited.is_valid() && inherited.record.has_rank) {
    inherited.rank_state = RankState::same;
  }
}

}  // namespace

Inheritance classify(Arena& arena, const Context& context, const Evidence& evidence,
                     const Settings& settings) {
  Inheritance inherited{.scope = scope_of(context), .list = context.vendor->list_in(arena, context)};
  const std::optional<Record> record = parse_record(arena, context.record);
  if (record && record->vendor_tag == context.vendor->record_tag) {
    inherited.record = *record;
    classify_record(arena, context, evidence, settings, inherited);
  }
  classify_rank(arena, context, settings, inherited);
  return inherited;
}

string_view list_ranks_seen(Arena& arena, Span<RankVariable> variables, bool local_rank_zeroed) {
  TextBuilder seen(arena);
  for (const RankVariable& variable : variables) {
    if (!variable.is_rank) continue;
    Rank rank = variable.rank;
    if (local_rank_zeroed && rank.variable == kLocalRank) rank.number = 0;
    seen.separate(",") << signature(rank);
  }
  return seen;
}

}  // namespace gpushim
