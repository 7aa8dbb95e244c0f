// What --help and --help-all print.
#include "commands/common/commands.h"

#include <fmt/format.h>

#include "base/text.h"

namespace gpushim::cli {
namespace {

constexpr size_t kWidth = 100;

// The README has the same words.
constexpr string_view kWhichCommand =
    "'gpushim run' waits for free GPUs. 'gpushim exec', and the preload, which does the same, do not.";

// `title`, and then the text from column `indent` on, broken between words.
std::string paragraph(string_view text, const std::string& title = "", size_t indent = 0) {
  std::string lines;
  std::string line = title;
  bool has_words = false;
  while (!text.empty()) {
    const string_view word = take_until(text, ' ');
    if (has_words && line.size() + 1 + word.size() > kWidth) lines += std::exchange(line, "") + '\n';
    line.resize(std::max(indent, line.size() + (line.empty() ? 0 : 1)), ' ');
    line += word;
    has_words = true;
  }
  return lines + line + '\n';
}

std::string describe_option(const CommandHelp::Option& option, bool in_full) {
  std::string text = option.help;
  if (!option.accepts.empty()) text += ". Takes " + option.accepts;
  if (in_full && !option.variable.empty()) text += ". [" + option.variable + ']';
  return paragraph(text, fmt::format("  {} {}", option.spellings, option.value), 25);
}

}  // namespace

std::string format_overview(const std::vector<CommandHelp>& commands) {
  std::string text = "Gives each process its own GPU.\n\nUsage: gpushim COMMAND [flags]\n\n" +
                     paragraph(kWhichCommand) +
                     "\n  gpushim run -- python train.py\n  gpushim exec -- mpirun -np 4 ./sim\n"
                     "  LD_PRELOAD=libgpushim.so mpirun -np 4 ./sim\n\n";
  for (const CommandHelp& command : commands) text += paragraph(command.summary, "  " + command.name, 13);
  return text + "\n'gpushim COMMAND --help' describes each, and 'gpushim --version' names the release.\n";
}

std::string format_help(const CommandHelp& command, bool in_full) {
  std::string options;
  bool has_more = false;
  for (const CommandHelp::Option& option : command.options) {
    const bool is_common =
        command.common_flags.empty() || option.name[0] != '-' || has_word(command.common_flags, option.name);
    has_more = has_more || !is_common;
    if (is_common || in_full) options += describe_option(option, in_full);
  }
  std::string text =
      fmt::format("{}.\n\nUsage: {}\nExample: {}\n", command.summary, command.usage, command.example);
  if (!options.empty()) text += '\n' + options;
  if (!command.footer.empty()) text += '\n' + paragraph(command.footer);
  if (has_more && !in_full)
    text += fmt::format("\n'gpushim {} --help-all' lists every flag.\n", command.name);
  return text;
}

}  // namespace gpushim::cli
