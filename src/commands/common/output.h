// What the commands print, and how they fail.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "exec/exit_codes.h"

namespace gpushim::cli {

using Json = nlohmann::ordered_json;

// Ends a command with one line on standard error.
struct Failure : std::runtime_error {
  explicit Failure(std::string_view line, int exit_status = kExitOwnError)
      : std::runtime_error(std::string(line)), status(exit_status) {}
  int status;
};

// With control characters escaped, for text that came from users or files.
std::string printable(std::string_view text);
// As one word for a POSIX shell.
std::string shell_quote(std::string_view text);
// Columns on a terminal, where colour codes take none.
size_t display_width(std::string_view text);
// Rows with their columns aligned.
std::string format_table(const std::vector<std::vector<std::string>>& rows, std::string_view indent = "");

// Nothing unless standard output is a terminal that says.
std::optional<size_t> terminal_columns();
// On a terminal, cuts each line at its edge.
std::string fit_to_terminal(std::string_view text);

// In one write, so that the output of several ranks does not mix.
void print(std::string_view text);
// On one line, so that ranks and --watch give JSON Lines.
void print_json(const Json& value);
// Null for empty text.
Json text_or_null(std::string_view text);
Json number_or_null(int64_t number);

enum class Colour { bold = 1, faint = 2, red = 31, green = 32, yellow = 33, cyan = 36 };
// Plain unless standard output is a terminal and NO_COLOR is unset.
std::string paint(Colour colour, std::string_view text);

bool is_simulated();

}  // namespace gpushim::cli
