#include "base/diagnostic.h"

#include <cerrno>

namespace gpushim {
namespace {

constexpr size_t kLongestArgument = 300;

// The length of the printable character at the start of `text`, or 0.
size_t printable_length(string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;
  if (length == 0 || length > text.size()) return 0;
  uint32_t point = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xc0) != 0x80) return 0;
    point = point << 6 | (next & 0x3fU);
  }
  const uint32_t lowest = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool invalid = point < lowest || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff);
  const bool reorders_line = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
  return invalid || reorders_line ? 0 : length;
}

// Replaces each {} in `pattern` by the next of `arguments`, and moves past those that it used.
string_view fill_in(Arena& arena, string_view pattern, Span<Argument>& arguments) {
  TextBuilder text(arena);
  for (; !arguments.empty() && has_part(pattern, "{}"); arguments = arguments.subspan(1)) {
    const string_view before = head(pattern, pattern.find("{}"));
    arguments.front().append_to(text << before);
    pattern = skip(pattern, before.size() + 2);
  }
  return text << pattern;
}

// Escapes `text` until `limit` bytes have been written, and returns the rest of it.
string_view append_escaped_up_to(TextBuilder& output, string_view text, size_t limit) {
  const size_t start = output.view().size();
  while (!text.empty() && output.view().size() - start < limit) {
    const size_t length = printable_length(text);
    if (length == 0) {
      output << "\\x" << Text<2>().hex(static_cast<unsigned char>(text[0]), 2);
    } else {
      output << head(text, length);
    }
    text = skip(text, length == 0 ? 1 : length);
  }
  return text;
}

}  // namespace

void append_escaped(TextBuilder& output, string_view text) { append_escaped_up_to(output, text, SIZE_MAX); }

void Argument::append_to(TextBuilder& text) const {
  if (number_) {
    text << *number_;
  } else if (!append_escaped_up_to(text, text_, kLongestArgument).empty()) {
    text << "...";  // a long value must not push the remedy out of sight
  }
}

Diagnostic diagnose(Arena& arena, const Message& message, std::initializer_list<Argument> arguments) {
  Span<Argument> left(arguments.begin(), arguments.size());
  const string_view cause = fill_in(arena, message.cause, left);
  return {message.code, cause, fill_in(arena, message.remedy, left), message.doctor_says_more,
          message.flag_at_fault};
}

string_view Diagnostic::line(Arena& arena) const {
  return arena.concat(cause, remedy.empty() ? "" : "; ", remedy,
                      doctor_says_more ? " ('gpushim doctor' says more)" : "");
}

Text<64> describe_error(long result) {
  Text<64> text;
  switch (-result) {
    case EACCES:
    case EPERM: return text << "permission denied";
    case ENOENT: return text << "no such file or directory";
    case ENOTDIR: return text << "not a directory";
    case EISDIR: return text << "it is a directory";
    case EROFS: return text << "read-only file system";
    case ENOSPC:
    case EDQUOT: return text << "no space left";
    case EMFILE:
    case ENFILE: return text << "too many open files";
    case ENOMEM: return text << "out of memory";
    case EINVAL: return text << "no support for open file description locks";
    case ENOLCK: return text << "locks there would not reach its other users";
    case E2BIG: return text << "too many leases";
    default: return text << "error " << -result;
  }
}

Text<24> describe_duration(int64_t seconds) {
  constexpr int64_t kMinute = 60;
  constexpr int64_t kHour = 60 * kMinute;
  constexpr int64_t kDay = 24 * kHour;
  Text<24> text;
  if (seconds < 2 * kMinute) return text << (seconds < 0 ? 0 : seconds) << " s";
  if (seconds < 2 * kHour) return text << seconds / kMinute << " min";
  if (seconds < 2 * kDay) return text << seconds / kHour << " h";
  return text << seconds / kDay << " d";
}

}  // namespace gpushim
