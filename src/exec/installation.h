// The installed tree, found from the running executable so that it can be moved anywhere.
#pragma once

#include "base/text.h"

namespace gpushim::cli {

using Path = Text<4095>;

// The path of a file in the tree's library directory, or in its bin directory.
Path library_file(string_view name);
Path program_file(string_view name);

// The file name that the library has wherever it is installed.
constexpr string_view kLibraryName = GPUSHIM_LIBRARY_NAME;
constexpr string_view kMemoryLibraryName = "libgpushim-memory.so";
constexpr string_view kExecProgram = "gpushim/exec";
constexpr string_view kCommandsProgram = "gpushim/commands";

}  // namespace gpushim::cli
