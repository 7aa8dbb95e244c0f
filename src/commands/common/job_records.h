// The records of a user's detached jobs, in the format that docs/jobs.md describes.
#pragma once

#include <optional>

#include "base/sys.h"
#include "commands/common/commands.h"
#include "commands/common/output.h"

namespace gpushim::cli {

enum class JobState { waiting, running, finished, timed_out, cancelled, lost, unknown };
string_view name_of(JobState state);

// Times are Unix seconds.
struct JobRecord {
  std::string id;
  JobState state = JobState::unknown;
  std::string name = {};
  Words command = {};
  std::string directory = {};
  std::string host = {};
  int supervisor = 0;  // its pid, if this process can signal it by that
  std::vector<std::string> gpus = {};
  double submitted = 0;
  std::optional<double> started = {};
  std::optional<double> ended = {};
  std::optional<double> time_limit = {};
  std::optional<int> exit_status = {};
  std::string output_error = {};  // why a part of the output is missing

  bool is_live() const { return state == JobState::waiting || state == JobState::running; }
  // Its record will not change again.
  bool is_over() const { return !is_live() && state != JobState::unknown; }
};

double time_now();
// Both throw Failure if the user has no home.
std::string record_path(const std::string& id);
std::string output_path(const std::string& id);

// Nothing if there is no such job.
std::optional<JobRecord> read_job(const std::string& id);
// In the order in which they were submitted.
std::vector<JobRecord> read_jobs();
// Whether `word` is this id, this name, or the start of the name followed by *.
bool names_job(string_view word, string_view id, string_view name);
// Returns its last record. For a job that is unknown here, that is once its own machine has written the end.
JobRecord await_job(const std::string& id);

// The supervisor's side. The job counts as alive for as long as this object does.
class RecordWriter {
 public:
  // Throws Failure, and then leaves nothing behind.
  RecordWriter(const Words& command, string_view name, int64_t time_limit);

  const std::string& id() const { return id_; }
  int output() const { return output_.get(); }

  // These cannot run out of space. If they fail in another way, the job will be shown as lost.
  void add_start(const std::vector<std::string>& gpus);
  void add_end(JobState state, int exit_status);
  void add_output_error(string_view error);
  // For a job that was never accepted.
  void remove() const;

 private:
  long add_line(const Json& fields, size_t room_after = 0);

  std::string id_;
  sys::Fd record_;
  sys::Fd output_;
  size_t length_ = 0;
};

}  // namespace gpushim::cli
