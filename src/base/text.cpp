#include "base/text.h"

#include <algorithm>
#include <climits>
#include <cstring>

namespace gpushim {

string_view take_until(string_view& text, char separator) {
  const string_view field = head(text, text.find(separator));
  text = skip(text, field.size() + 1);
  return field;
}

string_view take_digits(string_view& text) {
  size_t length = 0;
  while (length < text.size() && is_digit(text[length])) ++length;
  const string_view digits = head(text, length);
  text.remove_prefix(length);
  return digits;
}

string_view trim(string_view text) {
  const auto is_space = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

string_view base_name(string_view path) { return skip(path, path.rfind('/') + 1); }

string_view directory_name(string_view path) { return head(path, path.rfind('/')); }

bool equals_ignoring_case(string_view a, string_view b) {
  if (a.size() != b.size()) return false;
  for (size_t i = 0; i < a.size(); ++i) {
    if (to_lower(a[i]) != to_lower(b[i])) return false;
  }
  return true;
}

bool has_word(string_view words, string_view word, char separator) {
  while (!words.empty()) {
    if (take_until(words, separator) == word) return true;
  }
  return false;
}

// FNV-1a. The lease format depends on it.
uint64_t hash_text(string_view text, uint64_t seed) {
  for (const char c : text) seed = (seed ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return seed;
}

std::optional<uint64_t> parse_number(string_view text, unsigned base) {
  if (text.empty()) return {};
  uint64_t value = 0;
  for (const char c : text) {
    const char lower = to_lower(c);
    const unsigned digit = is_digit(c) ? c - '0' : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : base;
    if (digit >= base || __builtin_mul_overflow(value, base, &value) ||
        __builtin_add_overflow(value, digit, &value)) {
      return {};
    }
  }
  return value;
}

std::optional<int> parse_int(string_view text) {
  const auto value = parse_number(text);
  if (!value || *value > INT_MAX) return {};
  return static_cast<int>(*value);
}

size_t edit_distance(string_view typed, string_view known) {
  uint16_t row[64];
  for (size_t j = 0; j <= known.size(); ++j) row[j] = static_cast<uint16_t>(j);
  for (const char c : head(typed, 1000)) {
    int diagonal = row[0]++;
    for (size_t j = 1; j <= known.size(); ++j) {
      const int replaced = diagonal + (to_upper(c) == to_upper(known[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = static_cast<uint16_t>(std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row[known.size()];
}

void TextState::append(char* data, size_t capacity, string_view text) {
  const string_view part = head(text, capacity - size);
  overflowed |= part.size() < text.size();
  if (!part.empty()) std::memcpy(data + size, part.data(), part.size());
  size += static_cast<uint32_t>(part.size());
  data[size] = '\0';
}

void TextState::append_number(char* data, size_t capacity, uint64_t value, unsigned base, size_t width) {
  char digits[20];
  size_t start = sizeof digits;
  while (value != 0 || sizeof digits - start < width) {
    digits[--start] = "0123456789abcdef"[value % base];
    value /= base;
  }
  append(data, capacity, {digits + start, sizeof digits - start});
}

}  // namespace gpushim
