#include "exec/flags.h"

#include <cstdlib>

#include "base/catalogue.h"
#include "base/sys.h"
#include "bind/environ.h"
#include "exec/outer_job.h"

namespace gpushim::cli {
namespace {

constexpr Message kUnknownFlag{"unknown-flag", "{} has no flag '{}'",
                               "see 'gpushim {} --help-all', and put -- before the command"};
constexpr Message kMissingValue{"missing-value", "{} needs a value: {}", ""};
constexpr Message kMissingCommand{"missing-command", "{} needs a command: gpushim {} [flags] -- COMMAND", ""};

constexpr Message kOnlyForRun{"unknown-flag", "exec has no flag '{}'", "use 'gpushim run {}'"};

constexpr Message kAfterNeedsDetach{"unknown-flag", "--after is for a detached job",
                                    "add --detach, or write 'gpushim wait JOB && gpushim run ...'"};

bool has_separator(char** arguments) {
  for (; *arguments != nullptr; ++arguments) {
    if (string_view(*arguments) == "--") return true;
  }
  return false;
}

Diagnostic set_variable(Arena& arena, Setting setting, string_view flag, string_view value) {
  // A relative path is relative to here, but the variable must hold wherever the program goes next.
  const string_view cleaned = clean_value(value);
  if (spec_of(setting).takes_path && !cleaned.empty() && cleaned[0] != '/')
    value = arena.concat(sys::read_link(arena, "/proc/self/cwd"), '/', cleaned);
  const Result<SettingValue> parsed = parse_setting(arena, setting, flag, value);
  if (!parsed) return parsed.error();
  const bool is_set = setenv(spec_of(setting).variable.data(), arena.concat(parsed->text).data(), 1) == 0;
  return is_set ? Diagnostic() : diagnose(arena, msg::kOutOfMemory);
}

// The shorthands in a word such as "--lock", "-q" or "-qv". None unless the word has nothing else.
Span<Shorthand> shorthands_in(Arena& arena, string_view word) {
  const bool is_long = has_prefix(word, "--");
  List<Shorthand> found(arena);
  for (string_view rest = skip(word, 1); !rest.empty(); rest = is_long ? "" : skip(rest, 1)) {
    const auto* shorthand =
        std::ranges::find(kShorthands, is_long ? word : arena.concat('-', rest[0]), &Shorthand::flag);
    if (shorthand == std::end(kShorthands)) return {};
    found.push(*shorthand);
  }
  return found;
}

bool is_value(Arena& arena, const SettingSpec& spec, const char* word, bool is_spare) {
  // A negative number and a list for --map may start with a dash too.
  if (word == nullptr || (word[0] == '-' && (word[1] == '-' || to_lower(word[1]) != to_upper(word[1]))))
    return false;
  return spec.when_bare.empty() || is_spare || parse_setting(arena, spec.setting, "", word);
}

// The flags of `run` that are no settings, since they are for this command and not for its children.
bool is_flag_of_run(string_view word) {
  return has_word("--detach --first", word) || has_word("--time --after", head(word, word.find('=')));
}

Diagnostic read_flag_of_run(Arena& arena, char**& arguments, ExecFlags& flags) {
  constexpr string_view kLimits = "a duration such as 90, 10m or 1h30m, or forever";
  string_view value = *arguments;
  const string_view flag = take_until(value, '=');
  flags.detaches |= flag == "--detach";
  flags.goes_first |= flag == "--first";
  if (flag != "--time" && flag != "--after") return {};
  if (flag == *arguments && arguments[1] != nullptr && !has_prefix(arguments[1], "--")) value = *++arguments;
  if (value.empty())
    return diagnose(arena, kMissingValue, {flag, flag == "--time" ? kLimits : "a job's id or name"});
  if (flag == "--after") {
    List<string_view> after(arena, flags.after);
    after.push(value);
    flags.after = after;
    return {};
  }
  flags.time_limit = parse_duration(clean_value(value)).value_or(0);
  return flags.time_limit > 0 ? Diagnostic() : diagnose(arena, msg::kBadSetting, {"--time", value, kLimits});
}

}  // namespace

Result<int> apply_setting_flag(Arena& arena, const char* const* words, bool next_is_spare) {
  const Span<Shorthand> shorthands = shorthands_in(arena, words[0]);
  for (const Shorthand& shorthand : shorthands) {
    if (const Diagnostic error = set_variable(arena, shorthand.setting, shorthand.flag, shorthand.value))
      return error;
  }
  string_view value = words[0];
  const bool has_own_value = has_part(value, "=");
  const auto spec = std::ranges::find(setting_specs(), take_until(value, '='), &SettingSpec::flag);
  if (spec == setting_specs().end()) return shorthands.empty() ? 0 : 1;
  const bool takes_next = !has_own_value && is_value(arena, *spec, words[1], next_is_spare);
  if (!has_own_value) value = takes_next ? words[1] : spec->when_bare;
  if (!has_own_value && !takes_next && value.empty())
    return diagnose(arena, kMissingValue, {spec->flag, spec->accepts});
  if (const Diagnostic error = set_variable(arena, spec->setting, spec->flag, value)) return error;
  return takes_next ? 2 : 1;
}

Result<ExecFlags> apply_exec_flags(Arena& arena, char** arguments) {
  const string_view name = *arguments++;
  if (name == "run") {
    forget_outer_flags(arena);
    // To lease is what `run` means, so unlike its defaults this gives way to nothing but its own flag.
    set_variable(arena, Setting::policy, name, "lock");
  }
  setenv(kCommandVariable.data(), name.data(), name == "run" ? 1 : 0);
  ExecFlags flags{.arguments = arguments - 1};
  List<Setting> given(arena);
  for (; *arguments != nullptr && (*arguments)[0] == '-'; ++arguments) {
    const string_view word = *arguments;
    if (word == "--") {
      ++arguments;
      break;
    }
    if (word == "-h" || word == "--help" || word == "--help-all") return ExecFlags{Wanted::help};
    if (word == "--version") return ExecFlags{Wanted::version};
    if (is_flag_of_run(word)) {
      if (name != "run") return diagnose(arena, kOnlyForRun, {word, word});
      if (const Diagnostic error = read_flag_of_run(arena, arguments, flags)) return error;
      continue;
    }
    const Result<int> taken = apply_setting_flag(arena, arguments, has_separator(arguments));
    if (!taken) return taken.error();
    if (*taken == 0) return diagnose(arena, kUnknownFlag, {name, head(word, word.find('=')), name});
    const auto spec = std::ranges::find(setting_specs(), head(word, word.find('=')), &SettingSpec::flag);
    if (spec != setting_specs().end()) given.push(spec->setting);
    arguments += *taken - 1;
  }
  if (current_environment()[spec_of(Setting::policy).variable] == "lock") {
    for (const Setting setting : given) note_flag(arena, setting);
  }
  if (*arguments == nullptr) return diagnose(arena, kMissingCommand, {name, name});
  if (!flags.after.empty() && !flags.detaches) return diagnose(arena, kAfterNeedsDetach);
  flags.command = arguments;
  return flags;
}

}  // namespace gpushim::cli
