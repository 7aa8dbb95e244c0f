// The records of a user's detached jobs, in the format that docs/formats.md describes.
#pragma once

#include <filesystem>
#include <optional>

#include "base/sys.h"
#include "commands/common/commands.h"
#include "commands/common/output.h"

namespace gpushim::cli {

enum class JobState { waiting, running, finished, timed_out, cancelled, skipped, lost, unknown };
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
  double first_submitted = 0;  // that of the first job, if this one is a rerun
  std::optional<double> started = {};
  std::optional<double> ended = {};
  std::optional<double> time_limit = {};
  std::optional<int> exit_status = {};
  std::string end_reason = {};    // why it did not end by itself
  std::string output_error = {};  // why a part of the output is missing
  Words after = {};               // the ids of the jobs that must succeed first
  std::string replaces = {};      // the id of the job of which this one is a rerun
  std::string replaced_by = {};

  bool is_live() const { return state == JobState::waiting || state == JobState::running; }
  // Its state will not change again.
  bool is_over() const { return !is_live() && state != JobState::unknown; }
  bool has_succeeded() const { return state == JobState::finished && exit_status == 0; }
  // By its own fault, or that of a job before it.
  bool has_failed() const {
    return is_over() && !has_succeeded() && state != JobState::cancelled && state != JobState::lost;
  }
};

// The parts of a record. Each is a file of its own.
constexpr const char* kStateSuffix = ".json";
constexpr const char* kOutputSuffix = ".log";
constexpr const char* kRequestSuffix = ".request";

double time_now();
// These throw Failure if the user has no home.
const std::filesystem::path& jobs_directory();
std::string path_of_job(const std::string& id, const char* suffix);

// Nothing if there is no such job.
std::optional<JobRecord> read_job(const std::string& id);
// In the order in which they were submitted.
std::vector<JobRecord> read_jobs();
// Returns whether there was a record.
bool remove_job(const std::string& id);
// Removes the files of submissions that were killed before they had written anything.
void remove_unwritten_jobs();
// Notes a rerun in the record of the job that has ended.
void mark_replaced(const std::string& id, const std::string& by);

// The supervisor's side. The job counts as alive for as long as this object does, in any fork.
class RecordWriter {
 public:
  // `job` has what is known at submission, apart from the id. Throws Failure, and then leaves nothing behind.
  RecordWriter(const JobRecord& job, string_view request);

  const std::string& id() const { return id_; }
  int output() const { return output_.get(); }

  // These cannot run out of space. If they fail in another way, the job will be shown as lost.
  void add_start(const std::vector<std::string>& gpus) const;
  // This process has taken the supervisor's place.
  void add_supervisor() const;
  void add_end(JobState state, int exit_status, string_view reason) const;
  void add_output_error(string_view error) const;

 private:
  long create();
  void add_line(const Json& fields) const;

  std::string id_;
  sys::Fd record_;
  sys::Fd output_;
};

}  // namespace gpushim::cli
