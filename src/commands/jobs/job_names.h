// Which jobs the words of a command line stand for.
#pragma once

#include <functional>

#include "commands/common/job_records.h"

namespace gpushim::cli {

// Whether `word` is this id, this name, or the start of the name followed by *.
bool names_job(string_view word, string_view id, string_view name);

// Reads the records once, and only if a word is no id. Both throw Failure for a word that names no job.
class JobFinder {
 public:
  // In the order in which they were submitted.
  std::vector<JobRecord> find_all(const std::string& typed);
  // The same, with reruns in the place of the jobs that they replace. A name is often used again, so it
  // stands for its latest job, and for earlier ones only while they last.
  std::vector<JobRecord> find_current(const std::string& typed);

 private:
  std::optional<std::vector<JobRecord>> records_;
};

// The job itself, unless it has been rerun.
JobRecord latest_run_of(JobRecord job);
// Returns the last record of the job's latest run, or nothing once `gives_up` is true. For a job that is
// unknown here, that is when its own machine has written the end. Throws Failure if the record is removed.
std::optional<JobRecord> await_job(
    const std::string& id, const std::function<bool()>& gives_up = [] { return false; });

}  // namespace gpushim::cli
