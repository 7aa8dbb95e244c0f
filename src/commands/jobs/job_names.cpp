#include "commands/jobs/job_names.h"

#include <fmt/format.h>

#include <set>

#include "model/quantities.h"

namespace gpushim::cli {

bool names_job(string_view word, string_view id, string_view name) {
  if (word.ends_with('*')) return has_prefix(name, head(word, word.size() - 1));
  return !word.empty() && (equals_ignoring_case(word, id) || word == name);
}

std::vector<JobRecord> JobFinder::find_all(const std::string& typed) {
  const string_view word = clean_value(typed);
  if (word.size() == 8 && parse_number(lower_case<8>(word), 16)) {
    if (const std::optional<JobRecord> job = read_job(std::string(lower_case<8>(word)))) return {*job};
  }
  if (!records_) records_ = read_jobs();
  std::vector<JobRecord> jobs;
  std::ranges::copy_if(*records_, std::back_inserter(jobs),
                       [&](const JobRecord& job) { return names_job(word, job.id, job.name); });
  if (jobs.empty())
    throw Failure(
        fmt::format("no job of yours has the id or name '{}'; see 'gpushim jobs'", printable(typed)));
  return jobs;
}

std::vector<JobRecord> JobFinder::find_current(const std::string& typed) {
  const std::vector<JobRecord> named = find_all(typed);
  const bool is_pattern = clean_value(typed).ends_with('*');
  std::vector<JobRecord> jobs;
  std::set<std::string> ids;
  for (const JobRecord& job : named) {
    const bool is_latest = &job == &named.back();
    // Nothing here can tell that another machine has gone, so its job counts only until the name is used
    // again.
    const auto is_successor = [&](const JobRecord& later) { return later.name == job.name && &later > &job; };
    const bool is_current = job.state == JobState::unknown
                                ? is_pattern && !job.host.empty() &&
                                      (job.name.empty() || std::ranges::none_of(named, is_successor))
                                : is_pattern || job.is_live();
    if (!is_latest && !is_current) continue;
    JobRecord run = latest_run_of(job);
    if (ids.insert(run.id).second) jobs.push_back(std::move(run));
  }
  return jobs;
}

JobRecord latest_run_of(JobRecord job) {
  while (!job.replaced_by.empty()) {
    std::optional<JobRecord> rerun = read_job(job.replaced_by);
    if (!rerun || rerun->replaces != job.id || rerun->submitted <= job.submitted) break;
    job = std::move(*rerun);
  }
  return job;
}

std::optional<JobRecord> await_job(const std::string& id, const std::function<bool()>& gives_up) {
  // A thousand jobs may be waiting like this, so the pause grows with the wait.
  constexpr int64_t kLongestPause = sys::kSecond;
  for (const int64_t start = sys::now(); !gives_up();) {
    const std::optional<JobRecord> job = read_job(id);
    if (!job) throw Failure(fmt::format("the record of job {} has been removed", printable(id)));
    if (JobRecord run = latest_run_of(*job); run.is_over()) return run;
    // Unlike a sleep, this ends at a signal.
    sys::poll({}, std::clamp((sys::now() - start) / 16, sys::kMillisecond, kLongestPause));
  }
  return {};
}

}  // namespace gpushim::cli
