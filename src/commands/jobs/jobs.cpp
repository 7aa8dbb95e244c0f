// gpushim jobs
#include <fmt/format.h>
#include <unistd.h>

#include <ctime>
#include <nlohmann/json.hpp>
#include <set>

#include "commands/jobs/job_names.h"
#include "model/quantities.h"

namespace gpushim::cli {
namespace {

// Nobody knows when a lost job ended.
std::optional<double> seconds_until(const JobRecord& job, std::optional<double> from,
                                    std::optional<double> to) {
  if (!from || (!to && !job.is_live())) return {};
  return std::max(0.0, to.value_or(time_now()) - *from);
}
std::optional<double> seconds_waited(const JobRecord& job) {
  return seconds_until(job, job.submitted, job.started ? job.started : job.ended);
}
std::optional<double> seconds_run(const JobRecord& job) { return seconds_until(job, job.started, job.ended); }

template <typename Value>
Json value_or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json job_as_json(const JobRecord& job) {
  return {{"id", job.id},
          {"name", text_or_null(job.name)},
          {"state", name_of(job.state)},
          {"host", text_or_null(job.host)},
          {"pid", number_or_null(job.is_live() && job.supervisor > 0 ? job.supervisor : -1)},
          {"command", job.command},
          {"directory", text_or_null(job.directory)},
          {"gpus", job.gpus},
          {"submitted", job.submitted > 0 ? Json(job.submitted) : Json()},
          {"started", value_or_null(job.started)},
          {"waited_seconds", value_or_null(seconds_waited(job))},
          {"ran_seconds", value_or_null(seconds_run(job))},
          {"time_limit_seconds", value_or_null(job.time_limit)},
          {"exit_status", value_or_null(job.exit_status)},
          {"end_reason", text_or_null(job.end_reason)},
          {"after", job.after},
          {"replaced_by", text_or_null(job.replaced_by)},
          {"output", path_of_job(job.id, kOutputSuffix)},
          {"output_error", text_or_null(job.output_error)}};
}

Colour colour_of(const JobRecord& job) {
  if (job.is_live()) return job.state == JobState::running ? Colour::cyan : Colour::yellow;
  if (!job.replaced_by.empty()) return Colour::faint;
  return job.has_succeeded() ? Colour::green : Colour::red;
}

std::string describe_start(const JobRecord& job) {
  if (!job.started) return "-";
  const auto time = static_cast<std::time_t>(std::clamp(*job.started, 0.0, 1e11));
  std::tm parts{};
  char text[32];
  return {text, std::strftime(text, sizeof text, "%m-%d %H:%M", localtime_r(&time, &parts))};
}

Words row_of_job(const JobRecord& job) {
  const auto or_dash = [](const std::string& text) { return text.empty() ? "-" : printable(text); };
  const auto duration = [](std::optional<double> seconds) {
    return seconds ? std::string(describe_duration(static_cast<int64_t>(*seconds))) : "-";
  };
  std::string command;
  if (!job.host.empty() && job.host != sys::host_name().view()) command = fmt::format("on {}: ", job.host);
  if (!job.replaced_by.empty()) command += fmt::format("(rerun as {}) ", job.replaced_by);
  if (job.state == JobState::waiting && !job.after.empty())
    command += fmt::format("(after {}{}) ", job.after[0], job.after.size() > 1 ? " and more" : "");
  if (!job.output_error.empty()) command += "(output incomplete) ";
  for (const std::string& word : job.command) (command += shell_quote(word)) += ' ';
  return {printable(job.id),
          or_dash(job.name),
          paint(colour_of(job),
                job.state == JobState::finished && job.has_failed() ? "failed" : name_of(job.state)),
          or_dash(fmt::format("{}", fmt::join(job.gpus, ","))),
          describe_start(job),
          duration(seconds_waited(job)),
          duration(seconds_run(job)),
          job.exit_status ? std::to_string(*job.exit_status) : "-",
          printable(command)};
}

std::vector<JobRecord> select_jobs(const Words& words, bool only_failed) {
  std::vector<JobRecord> jobs = words.empty() ? read_jobs() : std::vector<JobRecord>();
  std::set<std::string> ids;
  JobFinder finder;
  for (const std::string& word : words)
    std::ranges::copy_if(finder.find_all(word), std::back_inserter(jobs),
                         [&](const JobRecord& job) { return ids.insert(job.id).second; });
  std::erase_if(jobs, [&](const JobRecord& job) {
    return only_failed && !(job.replaced_by.empty() && (job.has_failed() || job.state == JobState::lost));
  });
  std::ranges::sort(jobs, {}, &JobRecord::submitted);
  return jobs;
}

// The value of --prune is an age unless it names a job, as an id such as 1234567d may.
int64_t take_age(const std::string& value, const std::vector<JobRecord>& all, Words& words) {
  const string_view word = clean_value(value);
  if (word.empty()) return 0;
  if (std::ranges::any_of(all, [&](const JobRecord& job) { return names_job(word, job.id, job.name); })) {
    words.push_back(value);
    return 0;
  }
  if (const auto nanoseconds = parse_duration(word)) return *nanoseconds;
  throw Failure(fmt::format("--prune '{}' names no job of yours, and is no duration such as 12h or 30d",
                            printable(value)));
}

// Those that a job has yet to wait for, with their reruns.
std::set<std::string> find_awaited(const std::vector<JobRecord>& all) {
  std::set<std::string> ids;
  for (const JobRecord& job : all) {
    if (!job.is_over() && !job.started) ids.insert(job.after.begin(), job.after.end());
  }
  for (const JobRecord& job : all) {
    if (ids.contains(job.replaces)) ids.insert(job.id);
  }
  return ids;
}

int prune(const JobsOptions& options) {
  const std::vector<JobRecord> all = read_jobs();
  Words words = options.jobs;
  const double latest =
      time_now() - static_cast<double>(take_age(options.prune.value_or(""), all, words)) / sys::kSecond;
  const std::set<std::string> awaited = find_awaited(all);
  int removed = 0;
  int unknown = 0;
  for (const JobRecord& job : select_jobs(words, options.failed)) {
    if (job.is_live() || awaited.contains(job.id) ||
        job.ended.value_or(job.started.value_or(job.submitted)) > latest)
      continue;
    // It may be running on another machine, so only the user can say that it is over.
    const auto names_it_alone = [&](const std::string& word) {
      return !clean_value(word).ends_with('*') && names_job(clean_value(word), job.id, job.name);
    };
    if (job.state == JobState::unknown && std::ranges::none_of(words, names_it_alone)) {
      ++unknown;
    } else {
      removed += remove_job(job.id) ? 1 : 0;
    }
  }
  remove_unwritten_jobs();
  print(fmt::format("Removed the records and output of {} job(s).{}\n", removed,
                    unknown > 0
                        ? fmt::format(" Kept {} whose state is unknown; to remove one, give its id.", unknown)
                        : ""));
  return 0;
}

}  // namespace

int run_jobs(const JobsOptions& options, bool json) {
  if (options.prune) return prune(options);
  const std::vector<JobRecord> jobs = select_jobs(options.jobs, options.failed);
  if (json) {
    Json list = Json::array();
    for (const JobRecord& job : jobs) list.push_back(job_as_json(job));
    print_json({{"jobs", std::move(list)}});
  } else if (jobs.empty()) {
    print(options.failed ? "No such job has failed.\n"
                         : "You have no jobs. Start one with 'gpushim run --detach -- COMMAND'.\n");
  } else {
    std::vector<Words> rows(1);
    for (const char* title : {"ID", "NAME", "STATE", "GPUS", "STARTED", "WAITED", "RAN", "EXIT", "COMMAND"})
      rows[0].push_back(paint(Colour::faint, title));
    for (const JobRecord& job : jobs) rows.push_back(row_of_job(job));
    print(fit_to_terminal(format_table(rows)));
  }
  return 0;
}

}  // namespace gpushim::cli
