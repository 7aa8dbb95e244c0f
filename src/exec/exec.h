// gpushim exec, and gpushim run, which is exec with other defaults.
#pragma once

#include "exec/exit_codes.h"
#include "exec/flags.h"

namespace gpushim::cli {

enum class Abilities {
  static_only,  // no vendor's library: what needs one is left to lib/gpushim/exec
  full,
};

bool is_exec_command(string_view name);
class Startup;
// Runs a job that has --detach or --time, and returns an exit status.
using Supervise = int (*)(Startup&, const ExecFlags&);

struct ExecEnd {
  int status = kExitOwnError;
  // The program in the library directory that has to start again, since this one lacks the abilities, a
  // supervisor or the help. Nothing has been bound then.
  string_view next_program = {};

  bool is_final() const { return next_program.empty(); }
};

// `arguments` start with the name, "exec" or "run". Returns only if it does not become the command.
ExecEnd run_exec(char** arguments, Abilities abilities, Supervise supervise = nullptr);

}  // namespace gpushim::cli
