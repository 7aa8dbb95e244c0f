// lib/gpushim/gpushim-exec: `exec` for a job that needs NVML, as every lease does. It is a program of its
// own, without the C++ runtime, because each job in the queue is one such process until its turn comes.
#include "exec/account_database.h"
#include "exec/exec.h"
#include "exec/hand_over.h"

int main(int count, char** arguments) {
  using namespace gpushim::cli;
  if (count > 1 && is_exec_command(arguments[1])) {
    use_full_account_database();
    if (const auto status = run_exec(arguments + 1, Abilities::full)) return *status;
  }
  return hand_over_to_commands(count, arguments);
}
