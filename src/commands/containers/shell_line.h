// A command as a line for a POSIX shell.
#pragma once

#include "commands/common/commands.h"

namespace gpushim::cli {

// The line runs exactly these words, and holds no control character but newlines. An image chooses its own
// entrypoint, and must not be able to drive the terminal with it.
std::string shell_line(const Words& command);

}  // namespace gpushim::cli
