#include "commands/leases/short_commands.h"

#include <algorithm>

#include "base/arena.h"
#include "commands/common/output.h"

namespace gpushim::cli {
namespace {

constexpr string_view kGap = "..";

struct CommandWords {
  std::string program;              // without its directory; for an interpreter, the script
  std::vector<std::string> pieces;  // the other words, each flag together with its value
};

CommandWords take_apart(string_view text) {
  CommandWords command{std::string(base_name(take_until(text, ' '))), {}};
  const bool is_interpreter = command.program.starts_with("python") || has_word("bash sh", command.program);
  if (is_interpreter && !text.empty() && text[0] != '-') command.program = base_name(take_until(text, ' '));
  for (bool lacks_value = false; !text.empty();) {
    const string_view word = take_until(text, ' ');
    const bool is_flag = has_prefix(word, "-");
    if (lacks_value && !is_flag) {
      (command.pieces.back() += ' ') += word;
    } else {
      command.pieces.emplace_back(word);
    }
    lacks_value = is_flag && !has_part(word, "=");
  }
  return command;
}

// Each of these pieces tells the command from some other that those before it did not. So an output directory
// that only repeats the learning rate is left out. If they are wider than `width`, the least telling go.
std::string telling_pieces(const CommandWords& command, const std::vector<string_view>& others,
                           size_t width) {
  struct Piece {
    std::string text;
    size_t told_from;
  };
  std::vector<CommandWords> alike;
  std::ranges::transform(others, std::back_inserter(alike), take_apart);
  std::erase_if(alike, [&](const CommandWords& other) { return other.program != command.program; });
  std::vector<Piece> kept;
  for (const std::string& piece : command.pieces) {
    const auto lacks_it = [&](const CommandWords& other) {
      return std::ranges::count(other.pieces, piece) == 0;
    };
    if (const size_t count = std::erase_if(alike, lacks_it)) kept.push_back({' ' + printable(piece), count});
  }
  for (;; kept.erase(std::ranges::min_element(kept, {}, &Piece::told_from))) {
    std::string text;
    for (const Piece& piece : kept) text += piece.text;
    if (kept.size() <= 1 || display_width(text) <= width) return text;
  }
}

std::string last_columns(string_view text, size_t width) {
  const auto continues_character = [](char c) { return (c & 0xc0) == 0x80; };
  while (!text.empty() && (display_width(text) > width || continues_character(text[0])))
    text.remove_prefix(1);
  return std::string(text);
}

}  // namespace

std::string shorten_command(string_view command, const std::vector<string_view>& others, size_t width) {
  string_view rest = command;
  const string_view first_word = take_until(rest, ' ');
  std::string whole = printable(std::string(base_name(first_word)) += skip(command, first_word.size()));
  if (display_width(whole) <= width) return whole;

  const CommandWords parts = take_apart(command);
  const std::string program = printable(parts.program);
  const size_t room = width - std::min(width, kGap.size());
  const std::string telling = telling_pieces(parts, others, room);
  if (telling.empty()) {
    whole = program;
    for (const std::string& piece : parts.pieces) (whole += ' ') += printable(piece);
    return whole;  // the table cuts off its end
  }
  const std::string gap(kGap);
  if (display_width(program + gap + telling) < width) return program + ' ' + gap + telling;
  return gap + last_columns(telling, room);
}

}  // namespace gpushim::cli
