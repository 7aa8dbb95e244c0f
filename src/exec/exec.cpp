#include "exec/exec.h"

#include "base/print.h"
#include "exec/installation.h"
#include "exec/startup.h"

namespace gpushim::cli {

bool is_exec_command(string_view name) { return name == "exec" || name == "run"; }

ExecEnd run_exec(char** arguments, Abilities abilities, Supervise supervise) {
  sys::Scratch arena;
  const Result<ExecFlags> flags = apply_exec_flags(arena, arguments);
  if (!flags) {
    print_diagnostic(flags.error());
    return {kExitOwnError};
  }
  if (flags->wanted == Wanted::help) return {.next_program = kCommandsProgram};
  if (flags->wanted == Wanted::version)
    return {sys::write(1, "gpushim " GPUSHIM_VERSION "\n") < 0 ? kExitOwnError : 0};

  Startup startup(arena, flags->command, string_view(arguments[0]) == "run");
  if (const int status = startup.check()) return {status};
  if (flags->detaches || flags->time_limit != kForever) {
    if (supervise == nullptr) return {.next_program = kCommandsProgram};
    return {supervise(startup, *flags)};
  }
  const std::optional<int> status = startup.bind(abilities, {.goes_first = flags->goes_first});
  if (!status) return {.next_program = kExecProgram};
  return {*status == 0 ? startup.become() : *status};
}

}  // namespace gpushim::cli
