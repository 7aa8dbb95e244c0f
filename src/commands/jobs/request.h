// All that it takes to submit a job again.
#pragma once

#include <sys/types.h>

#include <optional>

#include "commands/common/commands.h"

namespace gpushim::cli {

// Tells a submission the id of the job that it replaces.
constexpr const char* kReplacesVariable = "_GPUSHIM_REPLACES";

struct JobRequest {
  std::string directory;
  mode_t umask = 0;
  Words arguments;  // from "run" on
  Words variables;  // NAME=VALUE
};

// The script whose hold this process may use, or 0.
int find_holder();
// This process's, without the variables that belong to a lease, a hold or an allocation that it runs in.
JobRequest own_request(char** arguments);
// Where this process is in one of those, the job is to run there too.
void add_own_surroundings(JobRequest& request);

std::string write_request(const JobRequest& request);
// Nothing if the job has none, or it is damaged.
std::optional<JobRequest> read_request(const std::string& id);

}  // namespace gpushim::cli
