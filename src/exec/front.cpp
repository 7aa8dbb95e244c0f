// bin/gpushim. It is linked statically, so that `exec` starts fast and runs in any container image. What
// needs NVIDIA's libraries it leaves to lib/gpushim/exec, and every other command to lib/gpushim/commands.
#include <unistd.h>
#include <cerrno>
#include <cstring>
#include "base/print.h"
#include "base/sys.h"
#include "base/text.h"
#include "bind/saved_descriptor.h"
#include "exec/exec.h"
#include "exec/exit_codes.h"
#include "exec/installation.h"

namespace gpushim::cli {
namespace {

constexpr Message kNoCommands{
    "no-commands", "cannot start '{}': {}",
    "keep gpushim's bin and lib directories together; in an image without glibc, only 'gpushim exec' works"};

// Whether the program was started as gpu_lock, which is a link to gpushim.
bool is_gpu_lock(int count, char** arguments) {
  return count > 0 && has_prefix(base_name(arguments[0]), "gpu_lock");
}

// Becomes a program of the library directory, or returns errno.
int try_program(string_view program, int count, char** arguments) {
  sys::Scratch arena;
  List<const char*> words(arena);
  words.push("gpushim");  // the library knows this name, and leaves the command to decide for itself
  if (is_gpu_lock(count, arguments)) words.push("gpu-lock");
  for (int i = 1; i < count; ++i) words.push(arguments[i]);
  words.push(nullptr);
  if (arena.exhausted()) return ENOMEM;
  execv(library_file(program).c_str(), const_cast<char**>(words.begin()));
  return errno;
}

// If it cannot, it says why and returns an exit status.
int become_commands_program(int count, char** arguments) {
  const int error = try_program(kCommandsProgram, count, arguments);
  sys::Scratch arena;
  print_diagnostic(diagnose(arena, kNoCommands, {library_file(kCommandsProgram), std::strerror(error)}));
  return kExitOwnError;
}

}  // namespace

}  // namespace gpushim::cli

int main(int count, char** arguments) {
  using namespace gpushim::cli;
  gpushim::take_saved_from_descriptor();
  if (count > 1 && !is_gpu_lock(count, arguments) && is_exec_command(arguments[1])) {
    ExecEnd end = run_exec(arguments + 1, Abilities::static_only);
    if (end.is_final()) return end.status;
    try_program(end.next_program, count, arguments);
    // With no glibc there is no NVML either, and /proc has to do.
    end = run_exec(arguments + 1, Abilities::full);
    if (end.is_final()) return end.status;
  }
  return become_commands_program(count, arguments);
}
