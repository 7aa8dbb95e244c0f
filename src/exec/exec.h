// gpushim exec, and gpushim run, which is exec with other defaults.
#pragma once

#include "exec/flags.h"

namespace gpushim::cli {

enum class Abilities {
  static_only,  // no vendor's library: what needs one is left to lib/gpushim/commands
  full,
};

bool is_exec_command(string_view name);
class Startup;
// Runs a job that has --detach or --time, and returns an exit status.
using Supervise = int (*)(Startup&, const ExecFlags&);

// `arguments` start with the name, "exec" or "run". Becomes the command, or returns an exit status. Returns
// nothing, having bound nothing, when it needs full abilities or a supervisor, or was asked for help.
std::optional<int> run_exec(char** arguments, Abilities abilities, Supervise supervise = nullptr);

}  // namespace gpushim::cli
