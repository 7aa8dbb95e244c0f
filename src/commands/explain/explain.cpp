// gpushim explain
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands/common/commands.h"
#include "commands/common/findings.h"
#include "commands/common/self.h"
#include "commands/explain/gpu_row.h"

namespace gpushim::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

template <typename Meaning>
string_view keyword_of(Setting setting, Meaning meaning) {
  return std::ranges::find(spec_of(setting).keywords, static_cast<int64_t>(meaning), &Keyword::number)->word;
}

string_view outcome_name(Outcome outcome) {
  return outcome == Outcome::assigned     ? "assigned"
         : outcome == Outcome::left_alone ? "left-alone"
                                          : "refused";
}

struct PoolSource {
  string_view code;
  string_view text;
};

PoolSource pool_source(const Binding& r) {
  if (r.facts.plan.action == Action::keep)
    return {"assignment", "the assignment that this process inherited"};
  if (r.facts.plan.saved) return {"assignment", "the assignment of the process that launched this one"};
  if (const VisibleList& list = r.facts.plan.pool.list; list.text) {
    const string_view variable =
        list.variable.empty() ? r.facts.context.vendor->list_variable : list.variable;
    return {variable, variable};
  }
  if (!r.facts.pool.allocated_by.empty()) return {r.facts.pool.allocated_by, r.facts.pool.allocated_by};
  return {"node", "every GPU that this process can open, in PCI order"};
}

bool was_narrowed(const Binding& r) {
  return count_entries(r.facts.pool.before_devices) != r.facts.pool.size();
}

// For an inherited assignment, the rank that it was made for.
std::optional<Rank> winning_rank(const Binding& r) {
  return r.facts.plan.action == Action::keep && r.effects.saved.has_rank ? r.effects.saved.rank
                                                                         : r.facts.plan.rank;
}

bool won(const Binding& r, const RankVariable& candidate) {
  const auto winner = winning_rank(r);
  return winner && candidate.is_rank && winner->launcher == candidate.rank.launcher;
}

std::vector<GpuRow> chosen_gpus(const Binding& r) {
  std::vector<GpuRow> gpus;
  if (r.assignment.outcome != Outcome::assigned) return gpus;
  for (const int position : r.assignment.positions) gpus.push_back(describe_gpu(r.facts, position));
  return gpus;
}

// A flag reaches the settings as its variable, so the two cannot be told apart.
std::string origin_of(const Binding& r, const SettingSpec& spec) {
  const SettingValue& value = r.facts.settings[spec.setting];
  if (value.source == Source::site)
    return fmt::format("{}, line {}", r.facts.context.site_file.path, value.line);
  if (value.source == Source::command)
    return fmt::format("gpushim {}", r.facts.context.environment[kCommandVariable]);
  return value.source == Source::user ? fmt::format("{} or {}", spec.flag, spec.variable) : "";
}

Json settings_as_json(const Binding& r) {
  constexpr string_view kSources[] = {"default", "command", "site", "user"};
  Json settings = Json::array();
  for (const SettingSpec& spec : setting_specs()) {
    const SettingValue& value = r.facts.settings[spec.setting];
    settings.push_back({{"name", skip(spec.flag, 2)},
                        {"value", text_or_null(value.text)},
                        {"source", kSources[static_cast<int>(value.source)]},
                        {"origin", text_or_null(origin_of(r, spec))}});
  }
  return settings;
}

std::vector<std::string> describe_settings(const Binding& r) {
  std::vector<std::string> lines;
  for (const SettingSpec& spec : setting_specs()) {
    if (r.facts.settings.is_set(spec.setting))
      lines.push_back(printable(fmt::format("{} = {}, from {}", skip(spec.flag, 2),
                                            r.facts.settings.text(spec.setting), origin_of(r, spec))));
  }
  lines.emplace_back(lines.empty() ? "all are at their defaults" : "the others are at their defaults");
  return lines;
}

Json to_json(const Binding& r, const Findings& findings) {
  Json ranks = Json::array();
  for (const RankVariable& candidate : r.facts.plan.rank_variables) {
    ranks.push_back({{"variable", candidate.rank.variable},
                     {"value", candidate.value},
                     {"launcher", candidate.rank.launcher->key},
                     {"local_size", number_or_null(candidate.rank.size > 0 ? candidate.rank.size : -1)},
                     {"used", won(r, candidate)},
                     {"ignored_because", text_or_null(won(r, candidate) ? "" : candidate.ignored_because)}});
  }
  Json pool = Json::array();
  for (const PoolEntry& entry : r.facts.pool.entries) pool.push_back(entry.spelling);
  Json gpus = Json::array();
  for (const GpuRow& gpu : chosen_gpus(r))
    gpus.push_back(gpu.to_json(position_in(r.effects.visible, gpu.spelling)));
  Json variables = Json::object();
  for (const Change& change : r.effects.changes) {
    if (change.name != kAssignmentVariable)
      variables[std::string(change.name)] = change.value ? Json(*change.value) : Json();
  }
  const auto rank = winning_rank(r);
  return {{"host", r.facts.context.host},
          {"simulated", is_simulated()},
          {"policy", keyword_of(Setting::policy, r.facts.settings.policy())},
          {"settings", settings_as_json(r)},
          {"rank", number_or_null(rank ? rank->number : -1)},
          {"rank_variables", ranks},
          {"rule", r.facts.plan.rule->name},
          {"pool", pool},
          {"pool_source", text_or_null(pool.empty() ? "" : pool_source(r).code)},
          {"outcome", outcome_name(r.assignment.outcome)},
          {"reason", text_or_null(r.assignment.reason)},
          {"view", keyword_of(Setting::view, r.facts.plan.view)},
          {"device", number_or_null(r.assignment.is_assigned() ? r.effects.first_device : -1)},
          {"gpus", gpus},
          {"cpus", text_or_null(describe_cpus(arena(), r.assignment.cpus))},
          {"variables", variables},
          {"findings", findings.to_json()}};
}

void add_step(Rows& steps, string_view title, const std::vector<std::string>& lines) {
  for (const std::string& line : lines)
    steps.push_back({paint(Colour::bold, std::exchange(title, "")), line});
}

std::vector<std::string> describe_ranks(const Binding& r) {
  std::vector<std::string> lines;
  for (const RankVariable& candidate : r.facts.plan.rank_variables) {
    const Rank& rank = candidate.rank;
    const std::string variable = printable(fmt::format("{}={}", rank.variable, candidate.value));
    if (!won(r, candidate)) {
      lines.push_back(fmt::format("{} is ignored: {}", variable, candidate.ignored_because));
      continue;
    }
    lines.insert(lines.begin(), fmt::format("{} wins: from {}, {}", variable, rank.launcher->name,
                                            rank.size > 0 ? fmt::format("one of {} on this node", rank.size)
                                                          : "local size unknown"));
  }
  if (lines.empty())
    lines.emplace_back(r.assignment.outcome == Outcome::assigned ? "none: no launcher's variable is set"
                                                                 : "none");
  return lines;
}

std::vector<std::string> describe_gpus(const Binding& r) {
  const Vendor& vendor = *r.facts.context.vendor;
  Rows rows = {
      {std::string(vendor.runtime), std::string(vendor.numbered_by), "UUID", "bus id", "NUMA", "model"}};
  for (const GpuRow& gpu : chosen_gpus(r)) {
    rows.push_back({std::to_string(position_in(r.effects.visible, gpu.spelling)), GpuRow::known(gpu.index),
                    gpu.uuid.empty() ? "?" : gpu.uuid, gpu.bus_id.empty() ? "?" : gpu.bus_id,
                    GpuRow::known(gpu.numa), printable(gpu.model)});
  }
  const std::string table = rows.size() > 1 ? format_table(rows) : "";
  std::vector<std::string> lines;
  for (string_view rest = table; !rest.empty();) lines.emplace_back(take_until(rest, '\n'));
  return lines;
}

std::string to_text(const Binding& r, const Findings& findings) {
  Rows steps;
  add_step(steps, "Settings", describe_settings(r));
  add_step(steps, "Policy", {std::string(keyword_of(Setting::policy, r.facts.settings.policy()))});
  add_step(steps, "Rank", describe_ranks(r));
  const Plan& plan = r.facts.plan;
  add_step(steps, "Rule",
           {plan.discarding_rule == nullptr
                ? std::string(plan.rule->name)
                : fmt::format("{}, then {}", plan.discarding_rule->name, plan.rule->name)});
  if (r.facts.pool.size() > 0) {
    add_step(steps, "Pool",
             {fmt::format("{}, from {}{}", r.facts.pool.spelled, pool_source(r).text,
                          was_narrowed(r) ? ", narrowed by --devices" : "")});
  }
  if (r.assignment.outcome == Outcome::assigned) {
    add_step(steps, "Choice",
             {fmt::format("GPU {}: {}{}", r.effects.assigned, printable(r.assignment.reason),
                          wants_lease(r.facts) ? ", if it started now" : "")});
  } else {
    add_step(steps, "Choice",
             {r.assignment.outcome == Outcome::left_alone ? "left alone: " + printable(r.assignment.reason)
                                                          : "no GPU"});
  }
  if (r.effects.visible != r.effects.assigned)
    add_step(steps, "View",
             {fmt::format("{}, in which its own is device {}", r.effects.visible, r.effects.first_device)});
  add_step(steps, "GPU", describe_gpus(r));
  if (!r.assignment.cpus.empty())
    add_step(steps, "CPUs",
             {fmt::format("{}{}", describe_cpus(arena(), r.assignment.cpus),
                          r.assignment.numa < 0
                              ? ""
                              : fmt::format(", and the memory of NUMA node {}", r.assignment.numa))});
  std::vector<std::string> sets;
  for (const Change& change : r.effects.changes) {
    if (has_prefix(change.name, kOwnPrefix)) continue;
    sets.push_back(change.value ? printable(fmt::format("{}={}", change.name, *change.value))
                                : fmt::format("{} (unset)", change.name));
  }
  add_step(steps, "Sets", sets);
  return fmt::format("{}{}\n{}{}", process_label(own_rank()), is_simulated() ? " (simulated)" : "",
                     format_table(steps, "  "), findings.to_text());
}

}  // namespace

int run_explain(bool json) {
  const Binding preview = dry_run(observe_for_report());
  Findings findings;
  findings.add_from(preview);
  json ? print_json(to_json(preview, findings)) : print(to_text(preview, findings));
  return findings.has_problem() ? kExitProblem : 0;
}

}  // namespace gpushim::cli
