// gpushim logs, gpushim wait
#include <fmt/format.h>
#include <unistd.h>

#include "base/print.h"
#include "commands/jobs/records.h"
#include "model/quantities.h"

namespace gpushim::cli {
namespace {

// A name is often used again, so it stands for its latest job, and for earlier ones only while they last.
std::vector<JobRecord> jobs_named(const std::string& typed) {
  const string_view word = clean_value(typed);
  if (word.size() == 8 && parse_number(lower_case<8>(word), 16)) {
    if (const std::optional<JobRecord> job = read_job(std::string(lower_case<8>(word)))) return {*job};
  }
  std::vector<JobRecord> jobs = read_jobs();
  std::erase_if(jobs, [&](const JobRecord& job) { return !names_job(word, job.id, job.name); });
  if (jobs.empty())
    throw Failure(
        fmt::format("no job of yours has the id or name '{}'; see 'gpushim jobs'", printable(typed)));
  const std::string latest = jobs.back().id;
  if (!word.ends_with('*'))
    std::erase_if(jobs, [&](const JobRecord& job) { return job.is_over() && job.id != latest; });
  return jobs;
}

void check_can_follow(const JobRecord& job) {
  if (job.state != JobState::unknown) return;
  if (job.host.empty())
    throw Failure(fmt::format("'{}' is damaged, or from a later gpushim; remove it, or upgrade",
                              printable(record_path(job.id))));
  print_line(
      fmt::format("job {} is on {}, so this machine cannot tell if it is lost; 'gpushim jobs' there can",
                  job.id, printable(job.host)));
}

void report_losses(const JobRecord& job) {
  if (job.state == JobState::lost)
    print_line(
        fmt::format("job {} is lost, because its supervisor was killed or its machine restarted", job.id));
  if (!job.output_error.empty())
    print_line(
        fmt::format("a part of job {}'s output could not be saved: {}", job.id, printable(job.output_error)));
}

// The file is opened anew each time, because a network file system shows what is new only then.
void print_output_from(const JobRecord& job, off_t& offset) {
  const sys::Fd file = sys::open(output_path(job.id).c_str());
  if (!file)
    throw Failure(fmt::format("cannot read '{}': {}", printable(output_path(job.id)),
                              describe_error(file.get()).view()));
  char buffer[1 << 16];
  for (ssize_t length = 0; (length = pread(file.get(), buffer, sizeof buffer, offset)) > 0; offset += length)
    print({buffer, static_cast<size_t>(length)});
}

}  // namespace

int run_logs(const LogsOptions& options) {
  JobRecord job = jobs_named(options.job).back();
  if (options.follows) check_can_follow(job);
  off_t offset = 0;
  print_output_from(job, offset);
  while (options.follows && !job.is_over()) {
    sys::sleep(100 * sys::kMillisecond);
    job = read_job(job.id).value_or(job);
    print_output_from(job, offset);
  }
  if (job.state == JobState::waiting)
    print_line(fmt::format("job {} is still waiting; -f follows it", job.id));
  report_losses(job);
  return 0;
}

int run_wait(const Words& words) {
  // Every word is checked before the first wait.
  std::vector<JobRecord> jobs;
  for (const std::string& word : words) std::ranges::copy(jobs_named(word), std::back_inserter(jobs));
  std::ranges::for_each(jobs, check_can_follow);
  int first_failure = 0;
  for (const JobRecord& named : jobs) {
    const JobRecord job = named.is_over() ? named : await_job(named.id);
    report_losses(job);
    if (first_failure == 0) first_failure = job.exit_status.value_or(kExitOwnError);
  }
  return first_failure;
}

}  // namespace gpushim::cli
