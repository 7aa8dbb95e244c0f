#include "model/quantities.h"

#include "base/gpu.h"

namespace gpushim {
namespace {

struct Fraction {
  uint64_t numerator = 0;
  uint64_t denominator = 1;

  // Rounds down.
  std::optional<uint64_t> times(uint64_t unit) const {
    uint64_t whole = 0;
    if (__builtin_mul_overflow(numerator / denominator, unit, &whole) || whole > INT64_MAX / 2) return {};
    const uint64_t rest = numerator % denominator;
    return whole + unit / denominator * rest + unit % denominator * rest / denominator;
  }
};

constexpr size_t kMostDecimals = 9;

// Takes "12", "1.5" or ".5" off the front.
std::optional<Fraction> take_decimal(string_view& text) {
  const string_view whole = take_digits(text);
  string_view decimals;
  if (has_prefix(text, ".")) {
    text.remove_prefix(1);
    decimals = head(take_digits(text), kMostDecimals);
  }
  Text<32> digits;
  const auto numerator = parse_number(digits << whole << decimals);
  if (!numerator || digits.overflowed()) return {};
  Fraction fraction{*numerator};
  for (size_t i = 0; i < decimals.size(); ++i) fraction.denominator *= 10;
  text = trim(text);
  return fraction;
}

struct Unit {
  string_view names;
  uint64_t value;
};

// Takes a number with one of `units` off the front.
std::optional<uint64_t> take_quantity(string_view& text, std::initializer_list<Unit> units) {
  const auto number = take_decimal(text);
  Text<16> word;
  for (; !text.empty() && !is_digit(text[0]) && text[0] != ' '; text.remove_prefix(1))
    word << to_lower(text[0]);
  text = trim(text);
  for (const Unit& unit : units) {
    if (number && has_word(unit.names, word)) return number->times(unit.value);
  }
  return {};
}

}  // namespace

string_view clean_value(string_view value) {
  value = trim(value);
  if (value.size() >= 2 && value.front() == value.back() && (value[0] == '"' || value[0] == '\'')) {
    value = trim(head(skip(value, 1), value.size() - 2));
  }
  return value;
}

std::optional<uint32_t> parse_share(string_view text) {
  auto fraction = take_decimal(text);
  if (!fraction) return {};
  if (text == "%") {
    fraction->denominator *= 100;
  } else if (has_prefix(text, "/") && fraction->denominator == 1) {
    fraction->denominator = parse_int(trim(skip(text, 1))).value_or(0);
  } else if (!text.empty()) {
    return {};
  }
  if (fraction->denominator == 0 || fraction->numerator > fraction->denominator) return {};
  const uint64_t share = fraction->times(kWholeGpu).value_or(0);
  if (share < kWholeGpu / 1000) return {};
  return static_cast<uint32_t>(share);
}

std::optional<uint64_t> parse_size(string_view text) {
  if (text == "0") return 0;
  const auto size = take_quantity(text, {{"b", 1},
                                         {"k kb kib", 1ULL << 10},
                                         {"m mb mib", 1ULL << 20},
                                         {"g gb gib", 1ULL << 30},
                                         {"t tb tib", 1ULL << 40}});
  return text.empty() ? size : std::nullopt;
}

std::optional<int64_t> parse_duration(string_view text) {
  constexpr uint64_t kSecond = 1'000'000'000;
  if (equals_ignoring_case(text, "forever")) return kForever;
  string_view bare = text;
  if (const auto seconds = take_decimal(bare); seconds && bare.empty()) return seconds->times(kSecond);
  uint64_t total = 0;
  do {
    const auto part = take_quantity(text, {{"ms", kSecond / 1000},
                                           {"s sec secs second seconds", kSecond},
                                           {"m min mins minute minutes", 60 * kSecond},
                                           {"h hr hrs hour hours", 3600 * kSecond},
                                           {"d day days", 86400 * kSecond}});
    if (!part) return {};
    total += *part;
    if (total > INT64_MAX / 2) return {};
  } while (!text.empty());
  return total;
}

Text<16> describe_share(uint32_t share) {
  Text<16> text;
  if (share == 0 || share >= kWholeGpu) return text << share / kWholeGpu;
  const uint32_t parts = kWholeGpu / share;
  const uint32_t thousandths = (share + 1) * uint64_t{1000} / kWholeGpu;
  const bool is_decimal = thousandths * uint64_t{kWholeGpu} / 1000 == share;
  if (!is_decimal && kWholeGpu / parts == share) return text << "1/" << parts;
  text << "0." << thousandths / 100;
  if (thousandths % 100 != 0) text << thousandths / 10 % 10;
  if (thousandths % 10 != 0) text << thousandths % 10;
  return text;
}

}  // namespace gpushim
