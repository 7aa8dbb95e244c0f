// Settings given as flags. They are handed on as variables, which is how they reach children too.
#pragma once

#include "model/quantities.h"
#include "model/settings.h"

namespace gpushim::cli {

// The parser of settings' flags, for every command. It checks the flag with which `words` begin, and sets its
// variable. Returns how many words that took, which is 0 if the flag is no setting's.
//
// A flag's value may be optional, as in "--wait python". The next word is then taken only if it is a valid
// value, or if it is spare: the command has no other use for it.
Result<int> apply_setting_flag(Arena& arena, const char* const* words, bool next_is_spare);

enum class Wanted { command, help, version };
struct ExecFlags {
  Wanted wanted = Wanted::command;
  char** command = nullptr;
  char** arguments = nullptr;  // all of them, from the name on
  bool detaches = false;
  bool goes_first = false;
  Span<string_view> after = {};
  int64_t time_limit = kForever;  // in nanoseconds
};
// Applies the flags of `exec` or `run`, whose name `arguments` start with. They are parsed by hand, since a
// parser library takes longer to start than all the rest of `exec`.
Result<ExecFlags> apply_exec_flags(Arena& arena, char** arguments);

}  // namespace gpushim::cli
