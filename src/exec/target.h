// The program that `exec` is about to become, looked at just enough to tell whether a preload will enter it.
#pragma once

#include <sys/stat.h>

#include "exec/installation.h"

namespace gpushim::cli {

// The file that execvp would run, or else one that it would fail on; empty when there is none.
Path find_program(string_view name);
// The interpreter that a file starting with `content` names, and its argument; empty if it is no script.
struct Shebang {
  string_view interpreter;
  string_view argument;
};
Shebang parse_shebang(string_view content);
// Whether the loader will run this file in secure mode for this user, and so ignore LD_PRELOAD.
bool gains_privileges(const char* path, const struct stat& status);

struct Target {
  bool preloadable = true;
  bool rejects_preload = false;  // its loader would print an error, or stop
  int error = 0;                 // the errno with which it is sure not to start
};
Target inspect_target(const Path& path);

}  // namespace gpushim::cli
