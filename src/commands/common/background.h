// Processes that outlive the command which started them: keepers and supervisors.
#pragma once

#include <functional>

namespace gpushim::cli {

// The names under which `ps` shows them.
constexpr const char* kKeeperName = "gpushim-keeper";
constexpr const char* kSupervisorName = "gpushim-job";
constexpr const char* kStandbyName = "gpushim-standby";
constexpr const char* kMpsKeeperName = "gpushim-mps";

// Leaves the terminal's session, and takes one of those names.
void leave_session(const char* name);
// Whether the process is a job's supervisor, or its standby.
bool is_supervisor(int pid);

// Returns a copy of main()'s arguments, so that retitle() may write over them.
char** copy_arguments(int count, char** arguments);
// Takes that name, and makes it the whole command line too. A process that showed its job's command would get
// the signals that `pkill -f` means for the job.
void retitle(const char* name);

// One that kept its caller's pipe open would hang a $(...) around the command.
void close_descriptors_except(const std::function<bool(int)>& is_needed);
// Points these standard streams at /dev/null.
void silence(std::initializer_list<int> streams);

}  // namespace gpushim::cli
