// lib/gpushim/exec, which bin/gpushim becomes when `exec` or `run` needs a vendor's library.
//
// Each job that waits for a GPU is a process of this program, so it has nothing else in it. With the C++
// runtime and the other commands, a long queue drains an eighth more slowly.
#include "exec/exec.h"
#include "exec/user_database.h"

int main(int count, char** arguments) {
  using namespace gpushim::cli;
  use_full_user_database();
  return count > 1 ? run_exec(arguments + 1, Abilities::full).status : kExitOwnError;
}
