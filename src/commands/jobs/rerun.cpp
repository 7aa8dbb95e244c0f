// gpushim rerun
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <map>

#include "base/print.h"
#include "commands/common/child.h"
#include "commands/jobs/job_names.h"
#include "commands/jobs/request.h"
#include "exec/installation.h"

namespace gpushim::cli {
namespace {

std::vector<JobRecord> choose_jobs(const RerunOptions& options) {
  const bool has_filter = options.failed || options.lost;
  std::map<std::string, JobRecord> named;
  JobFinder finder;
  for (const std::string& word : options.jobs) {
    for (const JobRecord& job : has_filter ? finder.find_all(word) : finder.find_current(word)) {
      const JobRecord run = latest_run_of(job);
      named.emplace(run.id, run);
    }
  }
  // Machines may share the records, and each resumes its own queue.
  for (const JobRecord& job : options.jobs.empty() ? read_jobs() : std::vector<JobRecord>()) {
    if (job.host == sys::host_name().view()) named.emplace(job.id, job);
  }
  std::vector<JobRecord> jobs;
  for (const auto& [id, job] : named) {
    const bool fits = (options.failed && job.has_failed()) || (options.lost && job.state == JobState::lost);
    if (!has_filter || (fits && job.replaced_by.empty())) jobs.push_back(job);
  }
  std::ranges::sort(jobs, {}, &JobRecord::first_submitted);
  return jobs;
}

JobRequest request_of(const JobRecord& job) {
  if (job.state == JobState::unknown)
    throw Failure("this machine cannot tell whether it has ended; see 'gpushim jobs'");
  if (!job.is_over()) throw Failure(fmt::format("it is still {}; cancel it first", name_of(job.state)));
  if (std::optional<JobRequest> request = read_request(job.id)) return *request;
  std::string command;
  for (const std::string& word : job.command) (command += ' ') += shell_quote(word);
  throw Failure(
      printable(fmt::format("its record lacks the flags and the variables, which 0.3 did not keep; add them "
                            "to: cd {} && gpushim run --detach --{}",
                            shell_quote(job.directory), command)));
}

// Returns the new id. The submission says itself what stands in its way.
std::string submit_again(const JobRecord& job) {
  JobRequest request = request_of(job);
  add_own_surroundings(request);
  request.variables.push_back(fmt::format("{}={}", kReplacesVariable, job.id));
  request.arguments.insert(request.arguments.begin(), "gpushim");
  const std::string program(library_file(kCommandsProgram));
  const std::optional<std::string> id = output_of([&] {
    if (chdir(request.directory.c_str()) != 0)
      throw Failure(fmt::format("cannot enter '{}': {}", printable(request.directory), std::strerror(errno)));
    umask(request.umask);
    execve(program.c_str(), pointers_to(request.arguments).data(), pointers_to(request.variables).data());
    throw Failure(fmt::format("cannot start '{}': {}", program, std::strerror(errno)));
  });
  if (!id) throw Failure("see the line above");
  return std::string(trim(*id));
}

}  // namespace

int run_rerun(const RerunOptions& options) {
  if (options.jobs.empty() && !options.failed && !options.lost)
    throw Failure("rerun needs an id, a name, --failed or --lost; see 'gpushim jobs'");
  // Two at once would both find the same jobs.
  const sys::Fd turn = sys::open(jobs_directory().c_str(), O_RDONLY | O_DIRECTORY);
  flock(turn.get(), LOCK_EX);
  const std::vector<JobRecord> jobs = choose_jobs(options);
  if (jobs.empty()) print_line("there is no such job to run again");
  int status = 0;
  for (const JobRecord& job : jobs) {
    std::string id;
    try {
      id = submit_again(job);
    } catch (const Failure& failure) {
      print_line(fmt::format("job {} was not queued again: {}", printable(job.id), failure.what()));
      status = kExitProblem;
      continue;
    }
    mark_replaced(job.id, id);
    print(id + '\n');
  }
  return status;
}

}  // namespace gpushim::cli
