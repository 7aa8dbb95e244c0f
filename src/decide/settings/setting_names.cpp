#include "decide/settings/setting_names.h"

namespace gpushim {
namespace {

constexpr Message kUnknownName{"unknown-setting", "{} '{}' is not a setting", "use one of {}"};
constexpr Message kMistypedName{"mistyped-setting", "{} '{}' is not a setting", "did you mean {}?"};
constexpr Message kNoValue{"missing-value", "{} {} needs a value", "write {}=VALUE, with {}"};

string_view without_dashes(string_view flag) { return skip(flag, flag.find_first_not_of('-')); }

const SettingSpec* spec_named(string_view name) {
  for (const SettingSpec& spec : setting_specs()) {
    if (without_dashes(spec.flag) == name) return &spec;
  }
  return nullptr;
}

const Shorthand* shorthand_named(string_view name) {
  for (const Shorthand& shorthand : kShorthands) {
    if (has_prefix(shorthand.flag, "--") && without_dashes(shorthand.flag) == name) return &shorthand;
  }
  return nullptr;
}

string_view name_near(string_view typed) {
  for (const SettingSpec& spec : setting_specs()) {
    const string_view name = without_dashes(spec.flag);
    const size_t most_edits = name.size() > 3 ? 2 : 1;
    if (edit_distance(plain_name(typed), name) <= most_edits) return name;
  }
  return {};
}

Diagnostic name_is_unknown(Arena& arena, string_view origin, string_view typed) {
  if (const string_view name = name_near(typed); !name.empty())
    return diagnose(arena, kMistypedName, {origin, typed, name});
  TextBuilder names(arena);
  for (const SettingSpec& spec : setting_specs()) names.separate(", ") << without_dashes(spec.flag);
  return diagnose(arena, kUnknownName, {origin, typed, names});
}

}  // namespace

Text<40> plain_name(string_view typed) {
  typed = without_dashes(trim(typed));
  if (equals_ignoring_case(head(typed, kOwnPrefix.size()), kOwnPrefix))
    typed = skip(typed, kOwnPrefix.size());
  Text<40> name;
  for (const char c : typed) name << (c == '_' ? '-' : to_lower(c));
  return name;
}

bool can_stand_alone(string_view name) {
  const SettingSpec* spec = spec_named(name);
  return shorthand_named(name) != nullptr || (spec != nullptr && !spec->when_bare.empty());
}

bool may_be_of_later_release(string_view typed) {
  const Text<40> name = plain_name(typed);
  const bool is_word = !name.empty() && std::ranges::all_of(name.view(), [](char c) {
    return c == '-' || is_digit(c) || to_lower(c) != to_upper(c);
  });
  // A section's first line that has lost its brackets would make the section hold for all.
  return is_word && name_near(typed).empty() && shorthand_named(name) == nullptr &&
         !has_word("host program", name);
}

Result<NamedValue> parse_named_setting(Arena& arena, string_view origin, string_view typed, Value value) {
  const Text<40> name = plain_name(typed);
  const SettingSpec* spec = spec_named(name);
  if (const Shorthand* shorthand = value ? nullptr : shorthand_named(name)) {
    spec = &spec_of(shorthand->setting);
    value = shorthand->value;
  }
  if (spec == nullptr) return name_is_unknown(arena, origin, typed);
  if (!value && spec->when_bare.empty())
    return diagnose(arena, kNoValue, {origin, name, name, spec->accepts});
  const Result<SettingValue> parsed =
      parse_setting(arena, spec->setting, arena.concat(origin, ' ', name), value.value_or(spec->when_bare));
  if (!parsed) return parsed.error();
  return NamedValue{spec->setting, *parsed};
}

}  // namespace gpushim
