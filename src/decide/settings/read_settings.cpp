#include "decide/settings/read_settings.h"

#include "base/catalogue.h"
#include "decide/settings/site_file.h"
#include "model/name_patterns.h"
#include "model/quantities.h"
#include "model/vendor.h"

namespace gpushim {
namespace {

// The setting that an unknown variable was probably meant to be. Both its name and its value must look the
// part, since other programs' variables can start with GPUSHIM_ too.
string_view likely_meant(Arena& arena, string_view name, string_view value) {
  if (name == "GPUSHIM_LOCK" &&
      (parse_setting(arena, Setting::mps, name, value) || parse_int(clean_value(value))))
    return "GPUSHIM_POLICY=lock";
  string_view best;
  size_t best_distance = 3;
  for (const SettingSpec& spec : setting_specs()) {
    const size_t distance = edit_distance(name, spec.variable);
    // Nearly any text is a valid label, and a missing label cannot lead to the wrong GPU.
    if (distance >= best_distance || spec.setting == Setting::name ||
        !parse_setting(arena, spec.setting, name, value))
      continue;
    best = spec.variable;
    best_distance = distance;
  }
  return best;
}

}  // namespace

Settings read_settings(Arena& arena, const Context& context) {
  Settings settings;
  List<Diagnostic> warnings(arena);
  const auto value_of = [&](const SettingSpec& spec) -> SettingValue& {
    return settings.values[static_cast<size_t>(spec.setting)];
  };
  const auto fail = [&](const Diagnostic& error) {
    if (!settings.error) settings.error = error;
  };
  for (const SettingSpec& spec : setting_specs()) value_of(spec).number = spec.built_in;
  fail(read_site_file(arena, context, settings, warnings));
  context.environment.for_each(kOwnPrefix, [&](string_view name, string_view value) {
    if (is_internal_variable(name) || clean_value(value).empty()) return;
    for (const SettingSpec& spec : setting_specs()) {
      if (spec.variable != name) continue;
      const auto parsed = parse_setting(arena, spec.setting, name, value);
      if (!parsed) return fail(parsed.error());
      value_of(spec) = *parsed;
      return;
    }
    const string_view entry = arena.concat(name, '=', value);
    // Going on without a setting that the user meant to make could lead to the wrong GPU.
    if (const string_view meant = likely_meant(arena, name, value); !meant.empty())
      return fail(diagnose(arena, msg::kMistypedVariable, {entry, meant}));
    warnings.push(diagnose(arena, msg::kUnknownVariable, {entry}));
  });
  for (const SettingSpec& spec : setting_specs()) {
    SettingValue& value = value_of(spec);
    if (value.source != Source::site) continue;
    value.gives_way = spec.site_default == SiteDefault::gives_way;
    value.applies =
        spec.site_default != SiteDefault::needs_its_variable || context.environment.has(value.text);
  }
  for (const CommandDefault& row : kCommandDefaults) {
    SettingValue& value = value_of(spec_of(row.setting));
    if (value.source != Source::built_in || context.environment[kCommandVariable] != row.command) continue;
    value = *parse_setting(arena, row.setting, row.command, row.value);
    value.source = Source::command;
  }
  // A site's file may serve nodes of both vendors.
  if (settings.mps() && context.vendor->mps_variable.empty()) {
    const SettingSpec& spec = spec_of(Setting::mps);
    if (settings.set_by_user(Setting::mps))
      fail(diagnose(arena, msg::kNotOnVendor,
                    {spec.flag, settings.text(Setting::mps), context.vendor->name, spec.variable}));
    value_of(spec) = {.number = spec.built_in};
  }
  // Stored site files have such values, and must still open.
  if (const string_view foreign = find_foreign_pattern(settings.text(Setting::exempt)); !foreign.empty()) {
    const int line = settings[Setting::exempt].line;
    const string_view origin =
        line != 0 ? arena.concat(context.site_file.path, ", line ", line, ':') : "--exempt (GPUSHIM_EXEMPT)";
    warnings.push(diagnose(arena, msg::kForeignPattern, {origin, foreign}));
  }
  // They travel in a variable, and nobody reads thousands.
  constexpr size_t kMostWarnings = 16;
  settings.warnings = Span<Diagnostic>(warnings).first(std::min(warnings.size(), kMostWarnings));
  return settings;
}

}  // namespace gpushim
