// Settings given as flags. They are handed on as variables, which is how they reach children too.
#pragma once

#include "model/quantities.h"
#include "model/settings.h"

namespace gpushim::cli {

// Checks the value and sets the variable. Returns the error, if any.
Diagnostic apply_flag(Arena& arena, Setting setting, string_view flag, string_view value);

enum class Wanted { command, help, version };
struct ExecFlags {
  Wanted wanted = Wanted::command;
  char** command = nullptr;
  bool detaches = false;
  int64_t time_limit = kForever;  // in nanoseconds
};
// Applies the flags of `exec` or `run`, whose name `arguments` start with. They are parsed by hand, since a
// parser library takes longer to start than all the rest of `exec`.
Result<ExecFlags> apply_exec_flags(Arena& arena, char** arguments);

}  // namespace gpushim::cli
