#include "model/name_patterns.h"

#include <algorithm>

namespace gpushim {
namespace {

constexpr string_view kBetweenPatterns = ", ;|()\"']";

bool is_between_patterns(char c) { return kBetweenPatterns.find(c) != string_view::npos; }

// The length of the brackets with which the text starts, or 0 if they are never closed.
size_t length_of_brackets(string_view text) {
  int depth = 0;
  for (size_t i = 0; i < text.size() && text[0] == '['; ++i) {
    depth += text[i] == '[' ? 1 : text[i] == ']' ? -1 : 0;
    if (depth == 0) return i + 1;
  }
  return 0;
}

// Brackets around the whole of ["a", "b"] make a list, and those of [ab]* a wildcard.
bool starts_with_list(string_view text) {
  const size_t length = length_of_brackets(text);
  return length > 0 && (length == text.size() || is_between_patterns(text[length]));
}

// "0-3" means the same to a shell and to Slurm. "01-16" and "1,5" make sense only to Slurm.
bool is_list_of_numbers(string_view set) {
  bool is_beyond_shell = has_part(set, ",");
  while (!set.empty()) {
    string_view last = take_until(set, ',');
    const string_view first = take_until(last, '-');
    if (!parse_int(first) || (!last.empty() && !parse_int(last))) return false;
    is_beyond_shell = is_beyond_shell || last.size() > 1;
  }
  return is_beyond_shell;
}

bool has_number(string_view set, string_view digits) {
  const std::optional<int> number = parse_int(digits);
  while (number && !set.empty()) {
    string_view last = take_until(set, ',');
    const string_view first = take_until(last, '-');
    const bool has_same_padding =
        digits.size() == first.size() || (digits[0] != '0' && digits.size() > first.size());
    if (has_same_padding && number >= parse_int(first) && number <= parse_int(last.empty() ? first : last))
      return true;
  }
  return false;
}

bool has_character(string_view set, char c) {
  const bool is_negated = has_prefix(set, "!") || has_prefix(set, "^");
  for (set = skip(set, is_negated ? 1 : 0); !set.empty();) {
    const bool is_range = set.size() >= 3 && set[1] == '-';
    if (c >= set[0] && c <= set[is_range ? 2 : 0]) return !is_negated;
    set = skip(set, is_range ? 3 : 1);
  }
  return is_negated;
}

// Takes one element, which is no *, off the pattern, and what it stands for off the name. Neither is empty.
bool take_match(string_view& pattern, string_view& name) {
  const string_view element = head(pattern, std::max<size_t>(length_of_brackets(pattern), 1));
  pattern = skip(pattern, element.size());
  const string_view set = skip(head(element, element.size() - 1), 1);
  if (is_list_of_numbers(set)) return has_number(set, take_digits(name));
  const char c = name[0];
  name = skip(name, 1);
  return element.size() > 1 ? has_character(set, c) : element[0] == '?' || element[0] == c;
}

}  // namespace

string_view take_pattern(string_view& list) {
  while (!list.empty() && (is_between_patterns(list[0]) || starts_with_list(list))) list = skip(list, 1);
  size_t length = 0;
  while (length < list.size() && !is_between_patterns(list[length]))
    length += std::max<size_t>(length_of_brackets(skip(list, length)), 1);
  const string_view pattern = head(list, length);
  list = skip(list, length);
  return pattern;
}

// After a mismatch, the latest * takes one character more.
bool matches_pattern(string_view pattern, string_view name) {
  std::optional<string_view> after_star;
  string_view name_after_star;
  while (!name.empty()) {
    if (has_prefix(pattern, "*")) {
      after_star = pattern = skip(pattern, 1);
      name_after_star = name;
    } else if (pattern.empty() || !take_match(pattern, name)) {
      if (!after_star) return false;
      pattern = *after_star;
      name = name_after_star = skip(name_after_star, 1);
    }
  }
  return pattern.find_first_not_of('*') == string_view::npos;
}

bool names_program(string_view list, string_view program) {
  for (string_view pattern; !(pattern = take_pattern(list)).empty();) {
    if (!base_name(pattern).empty() && matches_pattern(base_name(pattern), program)) return true;
  }
  return false;
}

bool names_host(string_view list, string_view host) {
  const auto name = lower_case<128>(host);
  const string_view first_part = head(name, name.view().find('.'));
  for (string_view typed; !(typed = take_pattern(list)).empty();) {
    const auto pattern = lower_case<512>(typed);
    if (matches_pattern(pattern, name) || matches_pattern(pattern, first_part)) return true;
  }
  return false;
}

string_view find_foreign_pattern(string_view list) {
  constexpr string_view kTypographicQuotes[] = {"\u2018", "\u2019", "\u201c", "\u201d"};
  for (string_view pattern; !(pattern = take_pattern(list)).empty();) {
    const auto is_in_pattern = [&](string_view quote) { return has_part(pattern, quote); };
    const bool is_unclosed = std::ranges::count(pattern, '[') != std::ranges::count(pattern, ']');
    if (pattern[0] == '^' || pattern.find_first_of("\\${}") != string_view::npos || is_unclosed ||
        std::ranges::any_of(kTypographicQuotes, is_in_pattern))
      return pattern;
  }
  return {};
}

}  // namespace gpushim
