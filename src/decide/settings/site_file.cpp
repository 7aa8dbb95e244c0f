#include "decide/settings/site_file.h"

#include <cerrno>

#include "base/catalogue.h"
#include "decide/settings/sections.h"
#include "decide/settings/setting_names.h"
#include "model/quantities.h"

namespace gpushim {
namespace {

constexpr string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr string_view kNoBreakSpace = "\xc2\xa0";
constexpr int kMostLaterLines = 8;  // that an error names besides its own

// Undoes what editors and web pages add: other line ends, tabs, no-break spaces and byte order marks.
string_view with_plain_spacing(Arena& arena, string_view text) {
  TextBuilder plain(arena);
  while (!text.empty()) {
    const string_view ordinary = head(text, text.find_first_of("\r\t\xc2\xef"));
    plain << ordinary;
    text = skip(text, ordinary.size());
    if (text.empty()) break;
    size_t length = 1;
    if (has_prefix(text, kByteOrderMark)) {
      length = kByteOrderMark.size();
    } else if (has_prefix(text, kNoBreakSpace)) {
      length = kNoBreakSpace.size();
      plain << ' ';
    } else if (!has_prefix(text, "\r\n")) {
      plain << (text[0] == '\r' ? '\n' : text[0] == '\t' ? ' ' : text[0]);
    }
    text = skip(text, length);
  }
  return plain;
}

// A comment starts at a # or ; that follows a space and is outside quotes.
string_view without_comment(string_view line) {
  char quote = '\0';
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    const char before = i == 0 ? ' ' : line[i - 1];
    if (quote != '\0') {
      if (c == quote) quote = '\0';
    } else if ((c == '"' || c == '\'') && (before == ' ' || before == '=')) {
      quote = c;
    } else if ((c == '#' || c == ';') && before == ' ') {
      return head(line, i);
    }
  }
  return line;
}

// Without spaces around and comments. A line's number is its position plus one.
Span<string_view> split_lines(Arena& arena, string_view text) {
  List<string_view> lines(arena);
  for (string_view rest = with_plain_spacing(arena, text); !rest.empty();)
    lines.push(trim(without_comment(take_until(rest, '\n'))));
  return lines;
}

Span<Section> sections_among(Arena& arena, Span<string_view> lines) {
  List<Section> sections(arena);
  for (const string_view line : lines) {
    if (!has_prefix(line, "[")) continue;
    if (const Result<Section> section = parse_section(arena, "", line)) sections.push(*section);
  }
  return sections;
}

// The first error in full, and the numbers of the other bad lines.
class Errors {
 public:
  explicit Errors(Arena& arena) : arena_(arena), later_lines_(arena) {}

  void add(const Diagnostic& error, int number) {
    if (!first_) {
      first_ = error;
    } else if (++later_ <= kMostLaterLines) {
      later_lines_.separate(", ") << number;
    }
  }

  Diagnostic summary() const {
    if (later_ == 0) return first_;
    const string_view cause = arena_.concat(first_.cause, " (also wrong: line ", later_lines_.view(),
                                            later_ > kMostLaterLines ? " and more)" : ")");
    return {first_.code, cause, first_.remedy};
  }

 private:
  Arena& arena_;
  Diagnostic first_;
  TextBuilder later_lines_;
  int later_ = 0;
};

// Goes through the lines in order, so that a section that holds overrides what came before it.
class Reader {
 public:
  Reader(Arena& arena, const Context& context, Settings& settings, List<Diagnostic>& warnings)
      : arena_(arena),
        context_(context),
        settings_(settings),
        warnings_(warnings),
        errors_(arena),
        errors_elsewhere_(arena) {}

  void read(int number, string_view line) {
    const string_view origin = arena_.concat(context_.site_file.path, ", line ", number, ':');
    if (has_prefix(line, "[")) {
      // Nobody can tell whom a bad section was meant for.
      if (const Diagnostic error = begin_section(origin, line)) errors_.add(error, number);
    } else if (section_.kind != Section::unknown) {
      if (const Diagnostic error = read_setting(origin, number, line))
        (holds_ ? errors_ : errors_elsewhere_).add(error, number);
    }
  }

  Diagnostic error() const { return errors_.summary(); }
  Diagnostic error_elsewhere() const { return errors_elsewhere_.summary(); }

 private:
  Diagnostic begin_section(string_view origin, string_view line) {
    const Result<Section> parsed = parse_section(arena_, origin, line);
    const Section next = parsed ? *parsed : Section{Section::unknown};
    if (next.kind != Section::general || section_.kind != Section::general) in_section_ = {};
    section_ = next;
    holds_ = section_holds(section_, context_.host, settings_.program_names);
    if (!parsed) return parsed.error();
    if (next.kind == Section::unknown)
      warnings_.push(diagnose(arena_, msg::kUnknownToRelease, {origin, line}));
    return {};
  }

  // Takes "view = rank", and also "view: rank", "--view rank" and "export GPUSHIM_VIEW=rank".
  Diagnostic read_setting(string_view origin, int number, string_view line) {
    const string_view item = has_prefix(line, "export ") ? trim(skip(line, 7)) : line;
    const string_view typed = head(item, item.find_first_of("=: "));
    const string_view rest = trim(skip(item, typed.size()));
    const bool has_separator = has_prefix(rest, "=") || has_prefix(rest, ":");
    const string_view name = clean_value(typed);
    // The file's format has this name, but the setting is gone.
    if (plain_name(name).view() == "zero-rank") return {};
    if (may_be_of_later_release(name)) {
      if (holds_) warnings_.push(diagnose(arena_, msg::kUnknownToRelease, {origin, name}));
      return {};
    }
    const Result<NamedValue> named = parse_named_setting(
        arena_, origin, name, rest.empty() ? Value() : trim(skip(rest, has_separator ? 1 : 0)));
    if (!named) return {msg::kSettingRepeated.code, named.error().cause, named.error().remedy};
    if (named->setting == Setting::config) return diagnose(arena_, msg::kNestedSiteFile, {origin});

    const string_view text = named->value.text;
    Earlier& earlier = in_section_[static_cast<size_t>(named->setting)];
    // An empty value restores the default, but does not undo a line of its own section.
    if (text.empty() && earlier.line != 0) return {};
    if (earlier.line != 0 && named->setting != Setting::exempt && !equals_ignoring_case(earlier.text, text))
      return diagnose(arena_, msg::kSettingRepeated, {origin, line, earlier.line});
    if (!text.empty()) earlier = {text, number};
    if (holds_) apply(*named, number);
    return {};
  }

  void apply(const NamedValue& named, int number) {
    SettingValue& value = settings_.values[static_cast<size_t>(named.setting)];
    const string_view text = named.value.text;
    const bool adds_up = named.setting == Setting::exempt && !value.text.empty() && !text.empty();
    value = {.text = adds_up ? arena_.concat(value.text, ',', text) : text,
             .number = named.value.number,
             .source = text.empty() ? Source::built_in : Source::site,
             .line = text.empty() ? 0 : number,
             .is_for_program = section_.kind == Section::program};
  }

  struct Earlier {
    string_view text;
    int line = 0;
  };

  Arena& arena_;
  const Context& context_;
  Settings& settings_;
  List<Diagnostic>& warnings_;
  Errors errors_;
  Errors errors_elsewhere_;
  Section section_;
  bool holds_ = true;
  std::array<Earlier, static_cast<size_t>(Setting::count)> in_section_{};
};

}  // namespace

Diagnostic read_site_file(Arena& arena, const Context& context, Settings& settings,
                          List<Diagnostic>& warnings) {
  const SiteFile& file = context.site_file;
  if (file.error == -ESPIPE) return diagnose(arena, msg::kSiteFileIsPipe, {file.path});
  if (file.error != 0)
    return diagnose(arena, msg::kSiteFileUnreadable, {file.path, describe_error(file.error)});
  if (file.text.size() > kLongestSiteFile || file.text.find('\0') != string_view::npos)
    return diagnose(arena, msg::kSiteFileIsNoText, {file.path, kLongestSiteFile >> 10});
  const Span<string_view> lines = split_lines(arena, file.text);
  settings.program_names = names_for_sections(arena, context, sections_among(arena, lines));
  Reader reader(arena, context, settings, warnings);
  for (int position = 0; position < count_of(lines); ++position) {
    if (!lines[position].empty()) reader.read(position + 1, lines[position]);
  }
  settings.error_elsewhere = reader.error_elsewhere();
  return reader.error();
}

Diagnostic with_line_at_fault(Arena& arena, const SiteFile& file, const Settings& settings,
                              Diagnostic error) {
  for (const SettingSpec& spec : setting_specs()) {
    const SettingValue& value = settings[spec.setting];
    if (error.flag_at_fault != nullptr && spec.flag == error.flag_at_fault && value.source == Source::site)
      error.cause = arena.concat(file.path, ", line ", value.line, ": ", error.cause);
  }
  return error;
}

}  // namespace gpushim
