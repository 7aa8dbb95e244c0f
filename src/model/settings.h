// The second value of the pipeline: the settings. Each is declared once, in the table in settings.cpp, which
// feeds the parser, the flags, --help, the manual and the completions.
#pragma once

#include <array>

#include "base/diagnostic.h"
#include "base/gpu.h"
#include "model/context.h"

namespace gpushim {

enum class Setting {
  policy,
  rank_var,
  devices,
  gpus,
  map,
  view,
  cpu_bind,
  share,
  min_free,
  wait,
  lock_dir,
  log,
  stray,
  name,
  unranked,
  exempt,
  nic,
  config,
  memory,
  mps,
  count,
};

enum class Policy { automatic, rank, lock, off };
enum class Map { block, cyclic, closest, list };
enum class View { only, first, rank };
enum class Stray { warn, deny, allow };
enum class Unranked { lease, keep, spread };
enum class Nearness { none, closest };
enum class LogLevel { error, warn, info, debug };
// The values of --gpus that are no number.
constexpr int kSplitGpus = 0;
constexpr int kAllGpus = -1;

// A word that a setting takes, and the value that it stands for.
struct Keyword {
  template <typename Meaning>
  constexpr Keyword(string_view text, Meaning meaning) : word(text), number(static_cast<int64_t>(meaning)) {}
  string_view word;
  int64_t number;
};

// How a value from the site's file is weaker than the user's own. It is written for every job on the node, so
// it never says what one job means to do: see Settings::set_by_user().
enum class SiteDefault {
  holds,               // otherwise it counts as the user's would
  gives_way,           // where it does not fit the job, or the job has asked its scheduler for something else
  needs_its_variable,  // it names a variable, and applies only to the jobs that set that
};

struct SettingSpec {  // NOLINT(clang-analyzer-optin.performance.Padding): rows read best in this order
  Setting setting;
  string_view variable;
  string_view flag;
  string_view placeholder;
  Span<Keyword> keywords = {};
  std::optional<int64_t> (*parse)(string_view) = nullptr;  // for what is no keyword
  int64_t built_in = 0;                                    // the default
  SiteDefault site_default = SiteDefault::holds;
  bool takes_list = false;
  bool takes_path = false;
  bool moves_ranks = false;    // changing it inside a rank places that rank again
  string_view when_bare = {};  // the value of the flag when none follows it
  string_view accepts;         // completes "use ..."
  string_view help;
};

Span<SettingSpec> setting_specs();
const SettingSpec& spec_of(Setting setting);

// A flag that stands for one value of a setting.
struct Shorthand {
  string_view flag;
  Setting setting;
  string_view value;
};
inline constexpr Shorthand kShorthands[] = {
    {"--lock", Setting::policy, "lock"},
    {"-q", Setting::log, "error"},
    {"-v", Setting::log, "info"},
};

// What a command gives a setting that neither the site nor the user has set.
struct CommandDefault {
  string_view command;
  Setting setting;
  string_view value;
};
inline constexpr CommandDefault kCommandDefaults[] = {
    {"run", Setting::wait, "forever"},
    {"run", Setting::view, "rank"},
};

// The weakest comes first.
enum class Source { built_in, command, site, user };

struct SettingValue {
  string_view text = {};  // without spaces and quotes; empty for the default
  int64_t number = 0;     // the keyword's or the quantity's
  Source source = Source::built_in;
  int line = 0;                 // in the site's file
  bool is_for_program = false;  // that line is in a [program] section
  // These two come from the setting's SiteDefault, if the value is the site's.
  bool gives_way = false;
  bool applies = true;
};

struct Settings {
  std::array<SettingValue, static_cast<size_t>(Setting::count)> values;
  Diagnostic error;            // for the first bad value. The good ones are read all the same.
  Diagnostic error_elsewhere;  // in a section of the site's file that does not hold for this process
  Span<Diagnostic> warnings;
  string_view program_names;  // see names_for_sections()

  const SettingValue& operator[](Setting setting) const { return values[static_cast<size_t>(setting)]; }
  string_view text(Setting setting) const { return (*this)[setting].text; }
  // Whether it is more than the built-in default.
  bool is_set(Setting setting) const { return !text(setting).empty(); }
  // Whether the user gave it. Only that says what this job means to do, so only that silences a warning or
  // asks for a lease.
  bool set_by_user(Setting setting) const { return (*this)[setting].source == Source::user; }
  // Whether it is set, and must be obeyed even where the job does not fit it.
  bool is_firm(Setting setting) const { return is_set(setting) && !(*this)[setting].gives_way; }
  template <typename Meaning>
  Meaning get(Setting setting) const {
    return static_cast<Meaning>((*this)[setting].number);
  }

  Policy policy() const { return get<Policy>(Setting::policy); }
  // Empty if the launchers' own variables give the rank.
  string_view rank_variable() const {
    return (*this)[Setting::rank_var].applies ? text(Setting::rank_var) : "";
  }
  int gpus() const { return get<int>(Setting::gpus); }
  // For each GPU, in bytes; 0 for no limit.
  uint64_t memory() const { return get<uint64_t>(Setting::memory); }
  bool mps() const { return get<bool>(Setting::mps); }
  Map map() const { return get<Map>(Setting::map); }
  View view() const { return get<View>(Setting::view); }
  Unranked unranked() const { return get<Unranked>(Setting::unranked); }
  Stray stray() const { return get<Stray>(Setting::stray); }
  bool binds_cpus() const { return get<Nearness>(Setting::cpu_bind) == Nearness::closest; }
  bool picks_nics() const { return get<Nearness>(Setting::nic) == Nearness::closest; }
  bool logs(LogLevel level) const { return get<LogLevel>(Setting::log) >= level; }
  string_view lock_dir() const { return is_set(Setting::lock_dir) ? text(Setting::lock_dir) : "/dev/shm"; }
  // Whether the user has set what only a lease takes, which overrides the site's --unranked.
  bool asks_for_lease() const;
  // Whether the site or the user has set anything that bears on the choice of GPUs.
  bool asks_for_choice() const;
  // Changes when the user changes a setting that moves ranks.
  uint32_t users_digest() const;
  // Also changes when a program starts for which the site's file has such a setting. It leaves out the site's
  // values, so that an edit of them moves no running job.
  uint32_t placement_digest() const;
};

// `origin` is the variable or flag that an error names.
Result<SettingValue> parse_setting(Arena& arena, Setting setting, string_view origin, string_view value);

}  // namespace gpushim
