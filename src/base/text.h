// Text without allocation or exceptions: the library runs without libstdc++.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>

namespace gpushim {

using std::string_view;

// string_view::substr can throw; these clamp instead.
constexpr string_view head(string_view text, size_t length) {
  return {text.data(), length < text.size() ? length : text.size()};
}
constexpr string_view skip(string_view text, size_t length) {
  text.remove_prefix(length < text.size() ? length : text.size());
  return text;
}
constexpr bool has_prefix(string_view text, string_view prefix) {
  return head(text, prefix.size()) == prefix;
}
constexpr bool has_suffix(string_view text, string_view suffix) {
  return text.size() >= suffix.size() && skip(text, text.size() - suffix.size()) == suffix;
}
constexpr bool has_part(string_view text, string_view part) { return text.find(part) != string_view::npos; }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }
constexpr char to_upper(char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c; }

// Removes and returns everything before the first `separator`, which is dropped.
string_view take_until(string_view& text, char separator);
// Removes and returns the leading digits.
string_view take_digits(string_view& text);
string_view trim(string_view text);
string_view base_name(string_view path);
string_view directory_name(string_view path);  // for a path that has a slash
bool equals_ignoring_case(string_view a, string_view b);
// The order of names that differ in a number, such as mlx5_2 and mlx5_10, or bus ids: shorter ones come
// first.
constexpr bool comes_before(string_view a, string_view b) {
  return a.size() != b.size() ? a.size() < b.size() : a < b;
}
// Whether `word` is one of `words`.
bool has_word(string_view words, string_view word, char separator = ' ');
uint64_t hash_text(string_view text, uint64_t seed = 0xcbf29ce484222325);

// Digits only: no sign, no spaces, no trailing junk, no overflow.
std::optional<uint64_t> parse_number(string_view text, unsigned base = 10);
std::optional<int> parse_int(string_view text);

// The number of single-letter edits between two names, ignoring case. `known` has at most 63 letters.
size_t edit_distance(string_view typed, string_view known);

// The members of a Text that do not depend on its capacity.
struct TextState {
  uint32_t size = 0;
  bool overflowed = false;
  void append(char* data, size_t capacity, string_view text);
  void append_number(char* data, size_t capacity, uint64_t value, unsigned base, size_t width);
};

// A NUL-terminated string of at most Capacity characters, for text whose length has a known bound, such as a
// UUID. What does not fit is cut off, and overflowed() says so. Other text belongs in a TextBuilder.
template <size_t Capacity>
class Text {
 public:
  Text() { data_[0] = '\0'; }
  explicit Text(string_view text) { *this << text; }

  Text& operator<<(string_view text) {
    state_.append(data_, Capacity, text);
    return *this;
  }
  Text& operator<<(char c) { return *this << string_view(&c, 1); }
  template <std::integral Number>
  Text& operator<<(Number number) {
    auto magnitude = static_cast<uint64_t>(number);
    if constexpr (std::is_signed_v<Number>) {
      if (number < 0) {
        *this << '-';
        magnitude = 0 - magnitude;
      }
    }
    state_.append_number(data_, Capacity, magnitude, 10, 1);
    return *this;
  }
  Text& hex(uint64_t number, size_t width) {
    state_.append_number(data_, Capacity, number, 16, width);
    return *this;
  }
  // Starts the next item of a list.
  Text& separate(string_view separator) { return empty() ? *this : *this << separator; }
  Text& clear() {
    state_ = {};
    data_[0] = '\0';
    return *this;
  }

  string_view view() const { return {data_, state_.size}; }
  operator string_view() const { return view(); }
  const char* c_str() const { return data_; }
  bool empty() const { return state_.size == 0; }
  bool overflowed() const { return state_.overflowed; }
  bool operator==(const Text& other) const { return view() == other.view(); }

 private:
  TextState state_;
  char data_[Capacity + 1];
};

template <size_t Capacity>
Text<Capacity> lower_case(string_view text) {
  Text<Capacity> lowered;
  for (const char c : head(text, Capacity + 1)) lowered << to_lower(c);
  return lowered;
}

}  // namespace gpushim
