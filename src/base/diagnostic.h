// What gpushim tells a user when something is wrong. The wordings are in catalogue.h.
#pragma once

#include <initializer_list>

#include "base/arena.h"

namespace gpushim {

// An entry of the catalogue. The arguments fill each {} of the cause, and then of the remedy.
struct Message {
  string_view code;
  string_view cause;
  string_view remedy;
  bool doctor_says_more = false;
  // The flag of the setting whose value is at fault, so that the site's file can be named if it gave the
  // value.
  const char* flag_at_fault = nullptr;
};

// Its text is safe to print: what came from users has been escaped. One without a code is no diagnostic.
struct Diagnostic {
  string_view code = {};
  string_view cause = {};
  string_view remedy = {};
  bool doctor_says_more = false;
  const char* flag_at_fault = nullptr;

  explicit operator bool() const { return !code.empty(); }
  bool operator==(const Diagnostic&) const = default;
  // "cause; remedy"
  string_view line(Arena& arena) const;
};

// Text or a number, for one {}.
class Argument {
 public:
  template <std::convertible_to<string_view> String>
  Argument(const String& text) : text_(text) {}
  template <std::integral Number>
  Argument(Number number) : number_(static_cast<int64_t>(number)) {}
  void append_to(TextBuilder& text) const;

 private:
  string_view text_;
  std::optional<int64_t> number_;
};

Diagnostic diagnose(Arena& arena, const Message& message, std::initializer_list<Argument> arguments = {});

// A value, or the reason why there is none.
template <typename T>
class Result {
 public:
  Result(const T& value) : value_(value) {}
  Result(const Diagnostic& error) : error_(error) {}

  explicit operator bool() const { return !error_; }
  const T& operator*() const { return value_; }
  const T* operator->() const { return &value_; }
  const Diagnostic& error() const { return error_; }

 private:
  T value_ = {};
  Diagnostic error_;
};

// Appends `text` with control characters and invalid UTF-8 spelled as \xNN, so that it stays text.
void append_escaped(TextBuilder& output, string_view text);
// The meaning of a negated errno. Unlike strerror, it touches neither the locale nor errno.
Text<64> describe_error(long result);
// "90 s", "12 min", "3 h", "2 d"
Text<24> describe_duration(int64_t seconds);

}  // namespace gpushim
