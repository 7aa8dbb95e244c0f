// gpushim logs, gpushim wait
#include <fmt/format.h>
#include <unistd.h>

#include <set>

#include "base/print.h"
#include "commands/jobs/job_names.h"

namespace gpushim::cli {
namespace {

void check_can_follow(const JobRecord& job) {
  if (job.state != JobState::unknown) return;
  if (job.host.empty())
    throw Failure(
        fmt::format("'{}' is damaged, or from a later gpushim; upgrade, or run 'gpushim jobs --prune {}'",
                    printable(path_of_job(job.id, kStateSuffix)), printable(job.id)));
  print_line(
      fmt::format("job {0} is on {1}, so this machine cannot tell if it is lost; if {1} is gone, run "
                  "'gpushim jobs --prune {0}'",
                  printable(job.id), printable(job.host)));
}

std::string label_of(const JobRecord& job) {
  return printable(job.name.empty() ? "job " + job.id : fmt::format("job {} ({})", job.id, job.name));
}

void report_failure(const JobRecord& job) {
  if (job.has_succeeded()) return;
  std::string what = job.end_reason.empty() ? "" : "was " + job.end_reason;
  if (job.state == JobState::finished)
    what = fmt::format("failed with status {}", job.exit_status.value_or(0));
  if (job.state == JobState::lost)
    what = fmt::format("is lost: {}; 'gpushim rerun --lost' queues it again",
                       what.empty() ? "its supervisor was killed or its machine restarted" : "it " + what);
  print_line(fmt::format("{} {}", label_of(job),
                         what.empty() ? "is " + std::string(name_of(job.state)) : printable(what)));
}

void report_missing_output(const JobRecord& job) {
  if (!job.output_error.empty())
    print_line(fmt::format("a part of the output of {} could not be saved: {}", label_of(job),
                           printable(job.output_error)));
}

// The file is opened anew each time, because a network file system shows what is new only then.
sys::Fd open_output(const JobRecord& job) {
  const std::string path = path_of_job(job.id, kOutputSuffix);
  sys::Fd file = sys::open(path.c_str());
  if (!file)
    throw Failure(fmt::format("cannot read '{}': {}", printable(path), describe_error(file.get()).view()));
  return file;
}

off_t start_of_last_lines(const JobRecord& job, int lines) {
  const sys::Fd file = open_output(job);
  const off_t size = lseek(file.get(), 0, SEEK_END);
  if (lines == 0) return size;
  char buffer[1 << 16];
  // A newline at the very end begins no line.
  for (off_t end = size - 1; end > 0;) {
    const off_t start = std::max<off_t>(0, end - static_cast<off_t>(sizeof buffer));
    for (ssize_t i = pread(file.get(), buffer, end - start, start); i > 0; --i) {
      if (buffer[i - 1] == '\n' && --lines == 0) return start + i;
    }
    end = start;
  }
  return 0;
}

void print_output_from(const JobRecord& job, off_t& offset) {
  const sys::Fd file = open_output(job);
  char buffer[1 << 16];
  for (ssize_t length = 0; (length = pread(file.get(), buffer, sizeof buffer, offset)) > 0; offset += length)
    print({buffer, static_cast<size_t>(length)});
}

}  // namespace

int run_logs(const LogsOptions& options) {
  JobRecord job = latest_run_of(JobFinder().find_all(options.job).back());
  if (options.follows) check_can_follow(job);
  off_t offset = options.last_lines ? start_of_last_lines(job, *options.last_lines) : 0;
  print_output_from(job, offset);
  while (options.follows && !job.is_over()) {
    sys::sleep(100 * sys::kMillisecond);
    job = read_job(job.id).value_or(job);
    print_output_from(job, offset);
  }
  if (job.state == JobState::waiting)
    print_line(fmt::format("job {} is still waiting; -f follows it", job.id));
  if (job.state == JobState::lost) report_failure(job);
  report_missing_output(job);
  return 0;
}

int run_wait(const Words& words) {
  // Every word is checked before the first wait.
  std::vector<JobRecord> jobs;
  std::set<std::string> ids;
  JobFinder finder;
  for (const std::string& word : words)
    std::ranges::copy_if(finder.find_current(word), std::back_inserter(jobs),
                         [&](const JobRecord& job) { return ids.insert(job.id).second; });
  std::ranges::for_each(jobs, check_can_follow);
  int first_failure = 0;
  for (const JobRecord& named : jobs) {
    const JobRecord job = named.has_succeeded() ? named : await_job(named.id).value_or(named);
    report_failure(job);
    report_missing_output(job);
    if (first_failure == 0)
      first_failure = job.state == JobState::lost ? kExitOwnError : job.exit_status.value_or(kExitOwnError);
  }
  return first_failure;
}

}  // namespace gpushim::cli
