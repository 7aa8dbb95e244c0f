// gpushim cancel
#include <fmt/format.h>

#include <csignal>
#include <map>

#include "commands/jobs/family.h"
#include "commands/jobs/records.h"
#include "commands/leases/occupancy.h"
#include "lease/claims/ledger.h"
#include "lease/queue/line.h"
#include "model/quantities.h"

namespace gpushim::cli {
namespace {

// A job, as far as it is known: by its ticket, its lease, its record, or several of them.
struct Candidate {
  std::string name;
  uid_t owner = sys::uid();
  std::string user = {};
  const WaiterReport* waiter = nullptr;
  std::optional<struct stat> lease_file = {};
  std::optional<JobRecord> record = {};

  bool has_started() const { return record ? record->state == JobState::running : lease_file.has_value(); }
  bool is_supervised_here() const { return record && record->supervisor > 0; }
};
using Candidates = std::map<std::string, Candidate>;  // by the id that `status` shows

void add_leases(const lease::Directory& directory, Candidates& candidates) {
  lease::Ledger ledger(arena(), directory.fd());
  ledger.add_all();
  for (const lease::Entry& entry : ledger) {
    if (entry.claim.kind != lease::Kind::job && entry.claim.kind != lease::Kind::sublease) continue;
    const lease::Details details = ledger.details_of(entry);
    Candidate job{std::string(details.name), entry.owner, name_of_owner(entry.owner, details)};
    job.lease_file = lease::ProbedFile(directory.fd(), file_name(entry.claim).c_str()).status();
    candidates.emplace(shown_id(entry.claim.id, details), job);
  }
}

// A user with no home has no detached jobs.
void add_records(Candidates& candidates) try {
  for (const JobRecord& record : read_jobs()) {
    if (record.is_over() || record.host.empty()) continue;
    Candidate& job = candidates.try_emplace(record.id, Candidate{record.name}).first->second;
    if (job.owner == sys::uid()) job.record = record;
  }
} catch (const Failure&) {
  return;
}

// Root reaches other users' jobs too, but only by a word that names none of its own.
Candidates named_by(const Candidates& all, const std::string& word, bool also_running) {
  Candidates own;
  Candidates others;
  bool names_running = false;
  for (const auto& [id, job] : all) {
    if (!names_job(clean_value(word), id, job.name)) continue;
    names_running |= job.has_started() && job.owner == sys::uid();
    if (also_running || !job.has_started()) (job.owner == sys::uid() ? own : others).emplace(id, job);
  }
  if (!own.empty()) return own;
  if (names_running)
    throw Failure(fmt::format("the job '{}' has started; add --running to end it", word), kExitProblem);
  if (others.empty())
    throw Failure(fmt::format("no {} of yours has the id or name '{}'; see 'gpushim status --mine'",
                              also_running ? "job" : "waiter", word),
                  kExitProblem);
  if (sys::uid() != 0)
    throw Failure(fmt::format("the job '{}' is {}'s, and only its owner or root can cancel it", word,
                              others.begin()->second.user),
                  kExitProblem);
  return others;
}

long cancel_waiter(const lease::Directory& directory, const WaiterReport& waiter) {
  const sys::Fd home = lease::open_line(directory.fd(), waiter.line.empty() ? "." : waiter.line.c_str());
  return lease::cancel_ticket(home.get(), waiter.ticket);
}

// From the back, so that none of them starts because one ahead of it has gone. Returns the ids of those that
// will never start.
Words cancel_waiters(const lease::Directory& directory, const std::vector<WaiterReport>& queue,
                     const Candidates& chosen) {
  Words cancelled;
  for (auto waiter = queue.rbegin(); waiter != queue.rend(); ++waiter) {
    const std::string id = shown_id(lease::id_of(waiter->ticket), waiter->details);
    if (!chosen.contains(id) || chosen.at(id).waiter != &*waiter) continue;
    const long error = cancel_waiter(directory, *waiter);
    if (error != 0 && error != -ENOENT)
      throw Failure(
          fmt::format("cannot cancel {}: {}; end its process instead", id, describe_error(error).view()));
    if (error == 0) cancelled.push_back(id);
  }
  return cancelled;
}

// For jobs with no supervisor to do it. A process that loses its parent on the way is still known by its pid
// and the time of its start.
void end_holders_of(const std::vector<struct stat>& leases) {
  std::map<int, uint64_t> start_times;
  const auto find_them = [&] {
    std::vector<int> family = find_family([&](int pid) {
      return (start_times.contains(pid) && start_times[pid] == process_status(pid).start_time) ||
             std::ranges::any_of(leases, [&](const struct stat& file) { return holds_lease(pid, file); });
    });
    for (const int pid : family) start_times[pid] = process_status(pid).start_time;
    return family;
  };
  const std::vector<int> first = find_them();
  if (first.empty())
    throw Failure(
        "the job's processes cannot be seen from here; cancel it where it runs, as in its container");
  ask_to_end(first);
  const int64_t deadline = sys::now() + kGrace;
  for (std::vector<int> family; !(family = find_them()).empty(); sys::sleep(50 * sys::kMillisecond)) {
    if (sys::now() >= deadline) kill_all(family);
  }
}

}  // namespace

int run_cancel(const CancelOptions& options) {
  if (!options.all && options.jobs.empty())
    throw Failure("cancel needs an id, a name or --all; 'gpushim status --mine' lists your jobs");
  const lease::Directory directory(arena(), valid_settings(observe_self()).lock_dir());
  if (!directory.file) fail(directory.describe_failure(arena(), directory.fd()));
  const std::vector<WaiterReport> queue = list_queue(arena(), directory, {});
  Candidates all;
  for (const WaiterReport& waiter : queue)
    all.emplace(shown_id(lease::id_of(waiter.ticket), waiter.details),
                Candidate{std::string(waiter.details.name), waiter.uid, waiter.user, &waiter});
  add_leases(directory, all);
  add_records(all);

  Candidates chosen;
  for (const std::string& word : options.jobs) chosen.merge(named_by(all, word, options.running));
  for (const auto& [id, job] : all) {
    if (options.all && job.owner == sys::uid() && (options.running || !job.has_started()))
      chosen.emplace(id, job);
  }

  const Words waiters = cancel_waiters(directory, queue, chosen);
  Words supervised;
  Words out_of_reach;
  std::vector<struct stat> leases;
  int started = 0;
  for (const auto& [id, job] : chosen) {
    const bool is_cancelled = contains(waiters, id);
    if (job.is_supervised_here() && (is_cancelled || options.running)) {
      kill(job.record->supervisor, SIGTERM);
      supervised.push_back(id);
    } else if (job.lease_file && options.running) {
      leases.push_back(*job.lease_file);
    } else {
      if (job.waiter == nullptr && !job.lease_file)
        out_of_reach.push_back(fmt::format("{} on {}", id, printable(job.record->host)));
      continue;
    }
    started += is_cancelled ? 0 : 1;
  }
  if (!leases.empty()) end_holders_of(leases);
  for (const std::string& id : supervised) await_job(id);
  print(fmt::format("Cancelled {} waiter(s){}.\n", waiters.size(),
                    options.running ? fmt::format(", and ended {} running job(s)", started) : ""));
  if (out_of_reach.empty()) return 0;
  throw Failure(fmt::format("cannot reach {} from here; cancel there, with the job's own --lock-dir",
                            fmt::join(out_of_reach, ", ")),
                kExitProblem);
}

}  // namespace gpushim::cli
