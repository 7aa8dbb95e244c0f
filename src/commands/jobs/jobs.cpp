// gpushim jobs
#include <fmt/format.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "commands/jobs/records.h"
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
          {"waited_seconds", value_or_null(seconds_waited(job))},
          {"ran_seconds", value_or_null(seconds_run(job))},
          {"time_limit_seconds", value_or_null(job.time_limit)},
          {"exit_status", value_or_null(job.exit_status)},
          {"output", output_path(job.id)},
          {"output_error", text_or_null(job.output_error)}};
}

Colour colour_of(const JobRecord& job) {
  if (job.is_live()) return job.state == JobState::running ? Colour::cyan : Colour::yellow;
  return job.exit_status == 0 ? Colour::green : Colour::red;
}

Words row_of_job(const JobRecord& job) {
  const auto or_dash = [](const std::string& text) { return text.empty() ? "-" : printable(text); };
  const auto duration = [](std::optional<double> seconds) {
    return seconds ? std::string(describe_duration(static_cast<int64_t>(*seconds))) : "-";
  };
  std::string command;
  if (!job.host.empty() && job.host != sys::host_name().view()) command = fmt::format("on {}: ", job.host);
  if (!job.output_error.empty()) command += "(output incomplete) ";
  for (const std::string& word : job.command) (command += shell_quote(word)) += ' ';
  return {printable(job.id),
          or_dash(job.name),
          paint(colour_of(job), name_of(job.state)),
          or_dash(fmt::format("{}", fmt::join(job.gpus, ","))),
          duration(seconds_waited(job)),
          duration(seconds_run(job)),
          job.exit_status ? std::to_string(*job.exit_status) : "-",
          printable(command)};
}

int prune(const std::string& age) {
  const auto nanoseconds = parse_duration(age.empty() ? "0" : clean_value(age));
  if (!nanoseconds)
    throw Failure(
        fmt::format("--prune '{}' is not valid; use a duration such as 12h or 30d", printable(age)));
  const double latest = time_now() - static_cast<double>(*nanoseconds) / sys::kSecond;
  int removed = 0;
  for (const JobRecord& job : read_jobs()) {
    if (!job.is_over() || job.ended.value_or(job.started.value_or(job.submitted)) > latest) continue;
    unlink(output_path(job.id).c_str());
    removed += unlink(record_path(job.id).c_str()) == 0 ? 1 : 0;
  }
  print(fmt::format("Removed the records and output of {} job(s).\n", removed));
  return 0;
}

}  // namespace

int run_jobs(const JobsOptions& options, bool json) {
  if (options.prune) return prune(*options.prune);
  const std::vector<JobRecord> jobs = read_jobs();
  if (json) {
    Json list = Json::array();
    for (const JobRecord& job : jobs) list.push_back(job_as_json(job));
    print_json({{"jobs", std::move(list)}});
  } else if (jobs.empty()) {
    print("You have no jobs. Start one with 'gpushim run --detach -- COMMAND'.\n");
  } else {
    std::vector<Words> rows(1);
    for (const char* title : {"ID", "NAME", "STATE", "GPUS", "WAITED", "RAN", "EXIT", "COMMAND"})
      rows[0].push_back(paint(Colour::faint, title));
    for (const JobRecord& job : jobs) rows.push_back(row_of_job(job));
    print(fit_to_terminal(format_table(rows)));
  }
  return 0;
}

}  // namespace gpushim::cli
