#include "decide/settings/sections.h"

#include "base/catalogue.h"
#include "model/name_patterns.h"

namespace gpushim {
namespace {

constexpr Message kBadSection{"bad-config", "{} '{}' does not begin a section",
                              "write [host PATTERN] or [program PATTERN], on a line of its own"};

}  // namespace

Result<Section> parse_section(Arena& arena, string_view origin, string_view line) {
  const Diagnostic bad = diagnose(arena, kBadSection, {origin, line});
  if (!has_suffix(line, "]")) return bad;
  const string_view inner = trim(skip(head(line, line.size() - 1), 1));
  const auto word = lower_case<40>(head(inner, inner.find_first_of(" :=")));
  const string_view patterns = skip(inner, inner.find_first_not_of(" :=", word.view().size()));
  if (word.view() == "gpushim") return patterns.empty() ? Result<Section>(Section()) : bad;
  if (word.view() == "host" || word.view() == "program") {
    if (string_view rest = patterns; take_pattern(rest).empty()) return bad;
    if (const string_view foreign = find_foreign_pattern(patterns); !foreign.empty())
      return diagnose(arena, msg::kForeignPattern, {origin, foreign});
    return Section{word.view() == "host" ? Section::host : Section::program, patterns};
  }
  const auto is_near = [&](string_view known) {
    return edit_distance(word, known) <= 2 || has_prefix(word, known);
  };
  if (word.empty() || is_near("host") || is_near("program") || is_near("gpushim")) return bad;
  return Section{Section::unknown};
}

string_view names_for_sections(Arena& arena, const Context& context, Span<Section> sections) {
  const string_view inherited = context.environment[kProgramNamesVariable];
  TextBuilder own(arena);
  bool has_new_name = false;
  context.program.for_each_name([&](string_view name) {
    const auto has_it = [&](const Section& section) {
      return section.kind == Section::program && names_program(section.patterns, name);
    };
    if (name.empty() || std::ranges::none_of(sections, has_it)) return;
    own.separate("/") << name;
    has_new_name = has_new_name || !has_word(inherited, name, '/');
  });
  return has_new_name ? own.view() : inherited;
}

bool section_holds(const Section& section, string_view host, string_view program_names) {
  if (section.kind == Section::host) return names_host(section.patterns, host);
  while (section.kind == Section::program && !program_names.empty()) {
    if (names_program(section.patterns, take_until(program_names, '/'))) return true;
  }
  return section.kind == Section::general;
}

}  // namespace gpushim
