// gpushim cancel
#include <fmt/format.h>

#include <csignal>
#include <map>
#include <set>

#include "commands/common/background.h"
#include "commands/jobs/family.h"
#include "commands/jobs/job_names.h"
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
  uint64_t outer_tag = 0;  // that of the lease which it runs or waits in, if any
  uint64_t inner_tag = 0;  // that of the jobs inside its own lease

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
    job.outer_tag = entry.claim.kind == lease::Kind::sublease ? lease::tag_of(entry.claim.id) : 0;
    job.inner_tag = lease::tag_within(entry.claim.id);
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

// What a job has queued inside its lease ends with it.
void add_inner_jobs(const Candidates& all, Candidates& chosen) {
  std::multimap<uint64_t, const Candidates::value_type*> by_outer_tag;
  for (const auto& entry : all) by_outer_tag.emplace(entry.second.outer_tag, &entry);
  std::vector<const Candidate*> unvisited;
  for (const auto& [id, job] : chosen) unvisited.push_back(&job);
  while (!unvisited.empty()) {
    const Candidate& outer = *unvisited.back();
    unvisited.pop_back();
    if (outer.inner_tag == 0) continue;
    for (auto [inner, end] = by_outer_tag.equal_range(outer.inner_tag); inner != end; ++inner) {
      const Candidate& job = inner->second->second;
      if (job.owner == outer.owner && chosen.insert(*inner->second).second) unvisited.push_back(&job);
    }
  }
}

long cancel_waiter(const lease::Directory& directory, const WaiterReport& waiter) {
  const sys::Fd home = lease::open_line(directory.fd(), waiter.line.empty() ? "." : waiter.line.c_str());
  return lease::cancel_ticket(home.get(), waiter.ticket);
}

// From the back, so that none of them starts because one ahead of it has gone. Returns the ids of those that
// will never start.
std::set<std::string> cancel_waiters(const lease::Directory& directory,
                                     const std::vector<WaiterReport>& queue, const Candidates& chosen) {
  std::set<std::string> cancelled;
  for (auto waiter = queue.rbegin(); waiter != queue.rend(); ++waiter) {
    const std::string id = shown_id(lease::id_of(waiter->ticket), waiter->details);
    if (!chosen.contains(id) || chosen.at(id).waiter != &*waiter) continue;
    const long error = cancel_waiter(directory, *waiter);
    if (error != 0 && error != -ENOENT)
      throw Failure(
          fmt::format("cannot cancel {}: {}; end its process instead", id, describe_error(error).view()));
    if (error != 0) continue;
    cancelled.insert(id);
    const lease::Details& details = waiter->details;
    if (details.pid_namespace == pid_namespace() && owner_of(details.pid) == waiter->uid &&
        is_supervisor(details.pid))
      send_stop_request(details.pid, {StopRequest::cancel_if_waiting, sys::uid()});
  }
  return cancelled;
}

// For jobs whose supervisor this user does not know, or that have none. A process that loses its parent on
// the way is still known by its pid and the time of its start.
void end_holders_of(const std::vector<struct stat>& leases) {
  std::map<int, uint64_t> start_times;
  const auto find_them = [&] {
    Family family = find_family([&](int pid) {
      return (start_times.contains(pid) && start_times[pid] == process_status(pid).start_time) ||
             std::ranges::any_of(leases, [&](const struct stat& file) { return holds_lease(pid, file); });
    });
    for (const int pid : family.processes) start_times[pid] = process_status(pid).start_time;
    return family;
  };
  const Family first = find_them();
  if (first.processes.empty() && first.supervisors.empty())
    throw Failure(
        "the job's processes cannot be seen from here; cancel it where it runs, as in its container");
  ask_to_end(first, {StopRequest::cancel, sys::uid()});
  const int64_t deadline = sys::now() + kGrace;
  for (Family family; !(family = find_them()).processes.empty(); sys::sleep(50 * sys::kMillisecond)) {
    if (sys::now() >= deadline) kill_all(family);
  }
}

// The record once the supervisor has obeyed, or has started the job that it was only to keep from starting.
JobRecord await_answer(const JobRecord& asked, bool also_running, int64_t deadline) {
  for (;; sys::sleep(5 * sys::kMillisecond)) {
    JobRecord job = read_job(asked.id).value_or(asked);
    if (job.is_over() || (job.started && !also_running)) return job;
    if (sys::now() > deadline)
      throw Failure(
          fmt::format("job {} does not end, so a process of it may hang in the kernel; see 'ps'", job.id),
          kExitProblem);
  }
}

struct Tally {
  int waiters = 0;
  int running = 0;
  Words too_late = {};
  Words out_of_reach = {};
};

Tally end_jobs(const Candidates& chosen, const std::set<std::string>& cancelled_tickets, bool also_running) {
  Tally tally;
  std::vector<const JobRecord*> supervised;
  std::vector<struct stat> leases;
  for (const auto& [id, job] : chosen) {
    if (job.is_supervised_here()) {
      supervised.push_back(&*job.record);
    } else if (cancelled_tickets.contains(id)) {
      ++tally.waiters;
    } else if (job.lease_file && also_running) {
      leases.push_back(*job.lease_file);
      ++tally.running;
    } else if (job.waiter != nullptr) {
      tally.too_late.push_back(id);
    } else {
      tally.out_of_reach.push_back(fmt::format("{} on {}", id, printable(job.record->host)));
    }
  }
  // From the back, so that a job is cancelled itself, and not skipped because one before it is.
  std::ranges::sort(supervised, std::greater(), &JobRecord::submitted);
  for (const JobRecord* job : supervised)
    send_stop_request(job->supervisor,
                      {also_running ? StopRequest::cancel : StopRequest::cancel_if_waiting, sys::uid()});
  if (!leases.empty()) end_holders_of(leases);
  const int64_t deadline = sys::now() + 3 * kGrace;
  for (const JobRecord* asked : supervised) {
    const JobRecord job = await_answer(*asked, also_running, deadline);
    if (job.state == JobState::cancelled)
      ++(job.started ? tally.running : tally.waiters);
    else
      tally.too_late.push_back(job.id);
  }
  return tally;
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
                Candidate{std::string(waiter.details.name),
                          waiter.uid,
                          waiter.user,
                          &waiter,
                          {},
                          {},
                          waiter.details.hold_tag});
  add_leases(directory, all);
  add_records(all);

  Candidates chosen;
  for (const std::string& word : options.jobs) chosen.merge(named_by(all, word, options.running));
  for (const auto& [id, job] : all) {
    if (options.all && job.owner == sys::uid() && (options.running || !job.has_started()))
      chosen.emplace(id, job);
  }

  add_inner_jobs(all, chosen);

  const Tally tally = end_jobs(chosen, cancel_waiters(directory, queue, chosen), options.running);
  print(fmt::format("Cancelled {} waiter(s){}.\n", tally.waiters,
                    options.running ? fmt::format(", and ended {} running job(s)", tally.running) : ""));
  if (!tally.out_of_reach.empty())
    throw Failure(fmt::format("cannot reach {} from here; cancel there, with the job's own --lock-dir",
                              fmt::join(tally.out_of_reach, ", ")),
                  kExitProblem);
  if (tally.too_late.empty()) return 0;
  throw Failure(fmt::format("too late for {}, which started or ended meanwhile; see 'gpushim status --mine'",
                            fmt::join(tally.too_late, ", ")),
                kExitProblem);
}

}  // namespace gpushim::cli
