// lib/gpushim/exec, which bin/gpushim becomes when `exec` or `run` needs a vendor's library.
//
// A job without --detach or --time waits for its GPU as a process of this program, so nothing else is linked
// in. With the C++ runtime and the other commands, a long queue drains an eighth more slowly.
#include "exec/exec.h"
#include "exec/user_database.h"

int main(int count, char** arguments) {
  using namespace gpushim::cli;
  use_full_user_database();
  return count > 1 ? run_exec(arguments + 1, Abilities::full).status : kExitOwnError;
}
