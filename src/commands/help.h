// What --help and --help-all print.
#pragma once

#include "commands/common/commands.h"

namespace gpushim::cli {

std::string format_overview(const std::vector<CommandHelp>& commands);
// Unless `in_full`, it has only the command's common flags, and fits a screen.
std::string format_help(const CommandHelp& command, bool in_full);

}  // namespace gpushim::cli
