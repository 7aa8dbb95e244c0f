// Finds and signals all the processes of a job.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <vector>

#include "base/sys.h"
#include "commands/jobs/stop_request.h"

namespace gpushim::cli {

// How long a job has between SIGTERM and SIGKILL.
constexpr int64_t kGrace = 10 * sys::kSecond;

struct Family {
  std::vector<int> processes;
  std::vector<int> supervisors;   // which are told why, and then end their jobs and themselves
  std::vector<int> unsupervised;  // those of `processes` that are under none of them
};

// The live processes that this one may signal, and that are roots or descend from one. gpushim's MPS daemons
// are left out, since they end by themselves once the job has. So is this process.
Family find_family(const std::function<bool(int pid)>& is_root);
// Whether the process keeps this lease file alive, and has not merely opened it to look.
bool holds_lease(int pid, const struct stat& file);

// Stopped processes are continued, so that they can act on it.
void ask_to_end(const Family& family, const StopRequest& why);
void kill_all(const Family& family);

}  // namespace gpushim::cli
