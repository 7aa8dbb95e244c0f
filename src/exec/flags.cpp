#include "exec/flags.h"

#include <cstdlib>

#include "base/catalogue.h"
#include "base/sys.h"

namespace gpushim::cli {
namespace {

constexpr Message kUnknownFlag{"unknown-flag", "{} has no flag '{}'",
                               "see 'gpushim {} --help-all', and put -- before the command"};
constexpr Message kMissingValue{"missing-value", "{} needs a value: {}", ""};
constexpr Message kMissingCommand{"missing-command", "{} needs a command: gpushim {} [flags] -- COMMAND", ""};

constexpr Message kOnlyForRun{"unknown-flag", "exec has no flag '{}'", "use 'gpushim run {}'"};

bool has_separator(char** arguments) {
  for (; *arguments != nullptr; ++arguments) {
    if (string_view(*arguments) == "--") return true;
  }
  return false;
}

// Whether the word at `next` is this flag's value, and not another flag or the command.
bool is_value(Arena& arena, const SettingSpec& spec, char** next) {
  // A negative number and a list for --map may start with a dash too.
  if (*next == nullptr ||
      ((*next)[0] == '-' && ((*next)[1] == '-' || to_lower((*next)[1]) != to_upper((*next)[1]))))
    return false;
  return spec.when_bare.empty() || has_separator(next) || parse_setting(arena, spec.setting, "", *next);
}

// Applies the flag at `arguments`, and moves to its last word.
Diagnostic apply_one(Arena& arena, string_view command, char**& arguments) {
  string_view value = *arguments;
  for (const Shorthand& shorthand : kShorthands) {
    if (value == shorthand.flag) return apply_flag(arena, shorthand.setting, shorthand.flag, shorthand.value);
  }
  const bool has_own_value = has_part(value, "=");
  const string_view flag = take_until(value, '=');
  for (const SettingSpec& spec : setting_specs()) {
    if (spec.flag != flag) continue;
    if (has_own_value) return apply_flag(arena, spec.setting, flag, value);
    if (is_value(arena, spec, arguments + 1)) return apply_flag(arena, spec.setting, flag, *++arguments);
    if (spec.when_bare.empty()) return diagnose(arena, kMissingValue, {flag, spec.accepts});
    return apply_flag(arena, spec.setting, flag, spec.when_bare);
  }
  return diagnose(arena, kUnknownFlag, {command, flag, command});
}

// --detach and --time are no settings, since they are for this command and not for its children.
Diagnostic read_supervisors_flag(Arena& arena, char**& arguments, ExecFlags& flags) {
  constexpr string_view kLimits = "a duration such as 90, 10m or 1h30m, or forever";
  string_view value = *arguments;
  if (value == "--detach") {
    flags.detaches = true;
    return {};
  }
  if (take_until(value, '=') == *arguments) {
    if (arguments[1] == nullptr || has_prefix(arguments[1], "--"))
      return diagnose(arena, kMissingValue, {"--time", kLimits});
    value = *++arguments;
  }
  flags.time_limit = parse_duration(clean_value(value)).value_or(0);
  return flags.time_limit > 0 ? Diagnostic() : diagnose(arena, msg::kBadSetting, {"--time", value, kLimits});
}

void apply_view_of_run(Arena& arena) {
  const char* const view = getenv(spec_of(Setting::view).variable.data());
  if (view != nullptr && equals_ignoring_case(clean_value(view), "rank")) return;
  apply_flag(arena, Setting::view, "run", "rank");
  setenv(kViewOfRunVariable.data(), "1", 1);
}

}  // namespace

Diagnostic apply_flag(Arena& arena, Setting setting, string_view flag, string_view value) {
  // A relative path is relative to here, but the variable must hold wherever the program goes next.
  const string_view cleaned = clean_value(value);
  if (spec_of(setting).takes_path && !cleaned.empty() && cleaned[0] != '/')
    value = arena.concat(sys::read_link(arena, "/proc/self/cwd"), '/', cleaned);
  const Result<SettingValue> parsed = parse_setting(arena, setting, flag, value);
  if (!parsed) return parsed.error();
  if (setenv(spec_of(setting).variable.data(), arena.concat(parsed->text).data(), 1) != 0)
    return diagnose(arena, msg::kOutOfMemory);
  if (setting == Setting::view) unsetenv(kViewOfRunVariable.data());
  return {};
}

Result<ExecFlags> apply_exec_flags(Arena& arena, char** arguments) {
  const string_view name = *arguments++;
  if (name == "run") {
    apply_flag(arena, Setting::policy, name, "lock");
    apply_flag(arena, Setting::wait, name, "forever");
    apply_view_of_run(arena);
  }
  ExecFlags flags;
  for (; *arguments != nullptr && (*arguments)[0] == '-'; ++arguments) {
    const string_view word = *arguments;
    if (word == "--") {
      ++arguments;
      break;
    }
    if (word == "-h" || word == "--help" || word == "--help-all") return ExecFlags{Wanted::help};
    if (word == "--version") return ExecFlags{Wanted::version};
    const bool is_supervisors = word == "--detach" || word == "--time" || has_prefix(word, "--time=");
    if (is_supervisors && name != "run") return diagnose(arena, kOnlyForRun, {word, word});
    if (const Diagnostic error = is_supervisors ? read_supervisors_flag(arena, arguments, flags)
                                                : apply_one(arena, name, arguments))
      return error;
  }
  if (*arguments == nullptr) return diagnose(arena, kMissingCommand, {name, name});
  flags.command = arguments;
  return flags;
}

}  // namespace gpushim::cli
