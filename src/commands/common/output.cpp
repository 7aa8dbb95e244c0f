#include "commands/common/output.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <cstring>
#include <cwchar>
#include <nlohmann/json.hpp>

#include "base/print.h"
#include "base/sys.h"
#include "bind/environ.h"

namespace gpushim::cli {
namespace {

string_view variable(string_view name) { return current_environment()[name]; }

// Takes one character or colour code off the text, and returns its columns. The commands print UTF-8 whatever
// the user's locale is.
size_t take_columns(string_view& text) {
  [[maybe_unused]] static const char* const locale = std::setlocale(LC_CTYPE, "C.UTF-8");
  if (text[0] == '\033') {
    take_until(text, 'm');
    return 0;
  }
  wchar_t character = 0;
  std::mbstate_t state{};
  const size_t length = std::mbrtowc(&character, text.data(), text.size(), &state);
  const bool is_valid = length > 0 && length <= text.size();
  text = skip(text, is_valid ? length : 1);
  return is_valid && wcwidth(character) >= 0 ? wcwidth(character) : 1;
}

}  // namespace

std::string printable(string_view text) {
  sys::Scratch arena;
  TextBuilder escaped(arena);
  append_escaped(escaped, text);
  return std::string(escaped.view());
}

std::string shell_quote(string_view text) {
  const bool is_plain = !text.empty() && std::all_of(text.begin(), text.end(), [](char c) {
    return is_digit(c) || to_lower(c) != to_upper(c) || has_part("_-+./:,=@%", {&c, 1});
  });
  if (is_plain) return std::string(text);
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? string_view("'\\''") : string_view(&c, 1);
  return quoted + "'";
}

size_t display_width(string_view text) {
  size_t width = 0;
  while (!text.empty()) width += take_columns(text);
  return width;
}

std::string format_table(const std::vector<std::vector<std::string>>& rows, string_view indent) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], display_width(row[i]));
  }
  std::string table;
  for (const auto& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i)
      line += row[i] + std::string(widths[i] - display_width(row[i]) + 2, ' ');
    table += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return table;
}

std::optional<size_t> terminal_columns() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? std::optional(size.ws_col)
                                                                         : std::nullopt;
}

std::string fit_to_terminal(string_view text) {
  const size_t columns = terminal_columns().value_or(SIZE_MAX);
  std::string fitted;
  while (!text.empty()) {
    string_view line = take_until(text, '\n');
    const bool is_cut = display_width(line) > columns;
    if (is_cut) {
      string_view rest = line;
      size_t kept = 0;
      for (size_t width = 0; (width += take_columns(rest)) < columns;) kept = line.size() - rest.size();
      line = head(line, kept);
    }
    (fitted += line) += !is_cut ? "\n" : has_part(line, "\033") ? "\033[0m>\n" : ">\n";
  }
  return fitted;
}

void print(string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDOUT_FILENO, text.data(), text.size());
    if (written < 0 && errno != EINTR)
      throw Failure(std::string("cannot write the output: ") + std::strerror(errno));
    text = skip(text, std::max<ssize_t>(written, 0));
  }
}

void print_json(const Json& value) {
  print(value.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n');
}

Json text_or_null(string_view text) { return text.empty() ? Json() : Json(text); }
Json number_or_null(int64_t number) { return number < 0 ? Json() : Json(number); }

std::string paint(Colour colour, string_view text) {
  // Open MPI gives each rank a terminal, wherever mpirun's own output goes.
  static const bool enabled = isatty(STDOUT_FILENO) != 0 && variable("NO_COLOR").empty() &&
                              variable("TERM") != "dumb" && variable("OMPI_COMM_WORLD_RANK").empty();
  if (!enabled || text.empty()) return std::string(text);
  return "\033[" + std::to_string(static_cast<int>(colour)) + 'm' + std::string(text) + "\033[0m";
}

bool is_simulated() { return !variable(kSimulatedRootVariable).empty(); }

}  // namespace gpushim::cli
