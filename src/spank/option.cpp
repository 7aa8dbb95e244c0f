#include "spank/option.h"

#include "decide/settings/setting_names.h"

namespace gpushim::spank {
namespace {

bool starts_item(string_view piece) {
  const Text<40> name = plain_name(piece);
  return has_part(piece, "=") || name.empty() || has_word("on off", name) || can_stand_alone(name);
}

// Removes and returns the first item.
string_view take_item(string_view& text) {
  size_t end = std::min(text.find_first_of(",="), text.size());
  if (has_prefix(skip(text, end), "=")) {
    const string_view value = skip(text, end + 1);
    const bool is_quoted = has_prefix(value, "'") || has_prefix(value, "\"");
    if (is_quoted && has_part(skip(value, 1), head(value, 1))) end = text.find(value[0], end + 2);
    for (end = text.find(',', end); end != string_view::npos; end = text.find(',', end + 1)) {
      string_view rest = skip(text, end + 1);
      if (starts_item(take_until(rest, ','))) break;
    }
  }
  const string_view item = head(text, end);
  text = skip(text, item.size() + 1);
  return trim(item);
}

Result<Change> parse_item(Arena& arena, string_view origin, string_view item) {
  string_view value = item;
  const string_view typed = take_until(value, '=');
  const Result<NamedValue> named = parse_named_setting(arena, origin, typed, typed == item ? Value() : value);
  if (!named) return named.error();
  return Change{spec_of(named->setting).variable, named->value.text};
}

}  // namespace

Result<PluginOption> parse_option(Arena& arena, string_view origin, string_view text) {
  std::optional<bool> is_on;
  List<Change> variables(arena);
  while (!text.empty()) {
    const string_view item = take_item(text);
    if (item.empty()) continue;
    if (has_word("on off", plain_name(item))) {
      is_on = plain_name(item).view() == "on";
      continue;
    }
    const Result<Change> variable = parse_item(arena, origin, item);
    if (!variable) return variable.error();
    const auto is_same = [&](const Change& earlier) { return earlier.name == variable->name; };
    if (Change* earlier = std::find_if(variables.begin(), variables.end(), is_same);
        earlier != variables.end()) {
      *earlier = *variable;
    } else {
      variables.push(*variable);
    }
  }
  return PluginOption{is_on, variables};
}

}  // namespace gpushim::spank
