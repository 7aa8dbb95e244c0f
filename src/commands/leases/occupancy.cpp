#include "commands/leases/occupancy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <unistd.h>
#include "commands/common/background.h"
#include "commands/common/job_records.h"
#include "commands/common/output.h"
#include "commands/common/people.h"
#include "commands/common/system_files.h"
#include "lease/attempt.h"
#include "lease/claims/obstacles.h"
#include "lease/memory_use.h"
#include "lease/queue/line.h"

namespace gpushim::cli {
namespace {

// A job needs some time to get to its GPU.
constexpr int64_t kIdleAfterSeconds = 60;

bool is_under(const LeaseReport& lease, int pid) {
  return lease.details.pid != 0 && lease.details.pid_namespace == pid_namespace() &&
         is_in_lineage(lease.details.pid, pid);
}

// A process that has lost its parent is under no lease, and may be any of its user's.
bool may_be_under(const LeaseReport& lease, const GpuReport& report, int pid) {
  const std::optional<uid_t> owner = owner_of(pid);
  if (owner && owner != lease.uid) return false;
  return is_under(lease, pid) || lease::has_keeper(lease.claim.kind) ||
         std::ranges::none_of(report.leases, [&](const LeaseReport& other) { return is_under(other, pid); });
}

// In a container the samples have the host's pids, and under MPS the server's.
bool can_be_matched(const GpuLoad& load, Span<int> busy) {
  const auto is_listed = [&](int pid) {
    return std::ranges::count(load.processes, pid, &GpuProcess::pid) > 0;
  };
  return std::ranges::all_of(busy, is_listed) && (!busy.empty() || load.utilization <= 0);
}

int64_t age_of_process(int pid) {
  return sys::now(CLOCK_BOOTTIME) / sys::kSecond -
         static_cast<int64_t>(process_status(pid).start_time) / sysconf(_SC_CLK_TCK);
}

std::string notebook_of(int pid) {
  std::vector<char> buffer(1 << 20);
  for (string_view rest = environment_of(pid, buffer); !rest.empty();) {
    string_view value = take_until(rest, '\0');
    if (take_until(value, '=') == kNotebookVariable) return std::string(base_name(value));
  }
  return "";
}

// `busy` is the monitor's answer. Where it is missing or cannot be matched with the processes, only a lease
// on a GPU with no work at all is marked.
void mark_idle(GpuReport& report, std::optional<Span<int>> busy) {
  const bool is_known = busy && can_be_matched(report.load, *busy);
  const Span<int> computing = busy.value_or(Span<int>());
  for (LeaseReport& lease : report.leases) {
    const auto may_be_its = [&](int pid) { return may_be_under(lease, report, pid); };
    lease.idle =
        lease.age >= kIdleAfterSeconds && ((report.load.known && !report.load.has_work()) ||
                                           (is_known && std::ranges::none_of(computing, may_be_its)));
  }
  for (ProcessReport& process : report.processes)
    process.idle =
        is_known && !contains(computing, process.pid) && age_of_process(process.pid) >= kIdleAfterSeconds;
}

bool is_still_running(const lease::Details& details) {
  return details.started != 0 && details.pid_namespace == pid_namespace() &&
         process_status(details.pid).start_time == details.started;
}

// A supervisor shows no command. Its job's is in the user's own record, and once it runs, in its first
// process.
Words words_of_job(const lease::Details& details) {
  int pid = details.pid;
  if (is_supervisor(pid) && owner_of(pid) == sys::uid() && parse_number(details.job, 16)) {
    try {
      if (const std::optional<JobRecord> job = read_job(std::string(details.job))) return job->command;
    } catch (const Failure&) {  // the user has no home
    }
  }
  while (pid != 0 && is_supervisor(pid)) {
    const std::string children = read_whole_file(fmt::format("/proc/{0}/task/{0}/children", pid));
    pid = parse_int(head(children, children.find(' '))).value_or(0);
  }
  return arguments_of(pid);
}

// The files have only the program's name. The rest is what `ps` would show this user now, without the
// `gpushim run` that stands in front of a waiter's command.
string_view live_command(Arena& arena, const lease::Details& details) {
  const Words words = is_still_running(details) ? words_of_job(details) : Words();
  auto first = words.end() - std::clamp(details.words, 0, count_of(words));
  if (first == words.end() || lease::public_name_of(*first) != details.command) first = words.begin();
  const std::string command = fmt::format("{}", fmt::join(first, words.end(), " "));
  return words.empty() ? details.command : arena.concat(head(trim(command), lease::kLongestDetails));
}

// A process's notebook can be read only by its owner and root.
void name_notebooks(GpuReport& report) {
  for (ProcessReport& process : report.processes) process.notebook = notebook_of(process.pid);
  for (LeaseReport& lease : report.leases) {
    lease.notebook =
        is_still_running(lease.details) ? notebook_of(lease.details.pid) : lease.details.notebook;
    for (const ProcessReport& process : report.processes) {
      if (lease.notebook.empty() && !process.notebook.empty() && is_under(lease, process.pid))
        lease.notebook = process.notebook;
    }
  }
}

int64_t seconds_since(int64_t time) { return std::max<int64_t>(0, sys::unix_time() - time / sys::kSecond); }

std::vector<LeaseReport> list_leases(Arena& arena, const lease::Ledger& ledger, const GpuReport& report) {
  std::vector<LeaseReport> leases;
  for (const lease::Entry& entry : ledger) {
    if (!entry.claim.covers(report.gpu->uuid) || entry.claim.kind == lease::Kind::released) continue;
    LeaseReport& lease = leases.emplace_back();
    lease.claim = entry.claim;
    lease.locker = entry.locker;
    if (entry.owner == lease::kUnknownOwner) continue;
    lease.owner = entry.owner;
    lease.uid = lease::plain_uid(entry.owner);
    lease.details = ledger.details_of(entry);
    lease.details.command = live_command(arena, lease.details);
    lease.user = name_of_owner(entry.owner, lease.details);
    if (report.load.known || !report.load.processes.empty())
      lease.memory_used = lease::memory_used_by(lease.details, report.load);
    // The least share only counts a worker that was spread.
    const uint64_t part = lease.details.memory > 0
                              ? lease.details.memory
                              : (report.load.memory_total >> 10) * entry.claim.share / kWholeGpu << 10;
    const bool is_part =
        report.load.known && entry.claim.share > kWholeGpu / 1000 && entry.claim.share < kWholeGpu;
    lease.is_over_share = (lease.details.memory > 0 || is_part) && lease.memory_used > part;
    lease.age = seconds_since(entry.since);
    if (lease.details.seconds_allowed > 0)
      lease.details.until = entry.since / sys::kSecond + static_cast<int64_t>(lease.details.seconds_allowed);
  }
  std::stable_sort(leases.begin(), leases.end(),
                   [](const LeaseReport& a, const LeaseReport& b) { return a.age > b.age; });
  return leases;
}

// A process is taken to be under a lease of its own user: pids cannot be matched across containers.
std::vector<ProcessReport> list_processes(const GpuReport& report) {
  std::vector<ProcessReport> processes;
  for (const GpuProcess& process : report.load.processes) {
    const auto uid = owner_of(process.pid);
    const bool leased =
        std::any_of(report.leases.begin(), report.leases.end(),
                    [&](const LeaseReport& lease) { return !uid || !lease.uid || lease.uid == uid; });
    processes.push_back(
        {process.pid, uid ? user_name(*uid) : "", command_of(process.pid), process.memory, leased});
  }
  return processes;
}

void mark_kept(Occupancy& occupancy, Span<Promise> promises) {
  for (int position = 0; position < count_of(occupancy.gpus); ++position) {
    GpuReport& report = occupancy.gpus[position];
    const auto promise =
        std::ranges::find_if(promises, [&](const Promise& one) { return contains(one.gpus, position); });
    if (promise == promises.end() || !report.leases.empty()) continue;
    for (const WaiterReport& waiter : occupancy.queue) {
      if (lease::id_of(waiter.ticket) == promise->waiter)
        report.kept_for = {waiter.user, shown_id(promise->waiter, waiter.details)};
    }
  }
}

using WaitersByTicket = std::map<std::string, WaiterReport>;

void add_waiters(Arena& arena, int directory, const std::string& line, Span<PoolEntry> pool,
                 WaitersByTicket& waiters) {
  const Span<lease::TicketName> names = lease::list_tickets(arena, directory);
  for (const lease::TicketName& name : names) {
    const lease::ProbedFile ticket(directory, name.c_str());
    const struct stat& status = ticket.status();
    if (!ticket.alive() || lease::is_cancelled(status)) continue;
    WaiterReport waiter{name,
                        line,
                        status.st_uid,
                        name_of_owner(ticket.owner(arena), ticket.details(arena)),
                        ticket.details(arena),
                        seconds_since(lease::arrival_of(name)),
                        lease::is_stopped(status, line.empty() ? lease::kHeartbeat : lease::kSlowHeartbeat),
                        {}};
    for (const PoolEntry& entry : pool) {
      if (lease::wants(ticket.fd(), entry.gpu->uuid)) waiter.wanted.push_back(entry.gpu);
    }
    waiters.emplace(name, waiter);
  }
}

}  // namespace

std::string shown_id(uint64_t id, const lease::Details& details) {
  return fmt::format("{:08x}", parse_number(details.job, 16).value_or(id) & 0xffffffff);
}

std::string name_of_owner(uid_t owner, const lease::Details& details) {
  return lease::is_outsider(owner) ? std::string(lease::describe_user(arena(), owner, details.user))
                                   : user_name(owner);
}

std::vector<WaiterReport> list_queue(Arena& arena, const lease::Directory& directory, Span<PoolEntry> pool) {
  WaitersByTicket waiters;
  add_waiters(arena, directory.fd(), "", pool, waiters);
  sys::Listing listing(arena, directory.fd());
  while (const char* name = listing.next()) {
    if (has_prefix(name, lease::kLinePrefix))
      add_waiters(arena, lease::open_line(directory.fd(), name).get(), name, pool, waiters);
  }
  std::vector<WaiterReport> queue;
  queue.reserve(waiters.size());
  for (const auto& [ticket, waiter] : waiters) queue.push_back(waiter);
  return queue;
}

Occupancy read_occupancy(Arena& arena, const OwnPool& own) {
  const lease::Directory directory(arena, own.directory.path);  // anew, since it may have been replaced
  lease::Ledger ledger(arena, directory.fd());
  const long error = directory.file ? ledger.add_everything_on(own.facts.pool.entries) : directory.fd();
  if (error == -E2BIG) fail(lease::describe_flood(arena, directory, ledger));
  if (error != 0) fail(directory.describe_failure(arena, error));
  Occupancy occupancy;
  for (const PoolEntry& entry : own.facts.pool.entries) {
    GpuReport report{entry.gpu, own.node.monitor().load(arena, *entry.gpu), {}, {}, {}};
    report.leases = list_leases(arena, ledger, report);
    for (const LeaseReport& lease : report.leases) {
      if (report.shares_by_user.contains(lease.user)) continue;
      report.shares_by_user[lease.user] = ledger.held_by(lease.owner, entry.gpu->uuid);
    }
    report.processes = list_processes(report);
    mark_idle(report, own.node.monitor().recently_busy(arena, *entry.gpu));
    name_notebooks(report);
    occupancy.gpus.push_back(report);
  }
  for (const Gpu& gpu : own.facts.machine.unusable) {
    GpuReport report{&gpu, {}, {}, {}, {}};
    if (!gpu.uuid.empty()) report.leases = list_leases(arena, ledger, report);
    occupancy.unusable.push_back(report);
  }
  occupancy.queue = list_queue(arena, directory, own.facts.pool.entries);
  for (WaiterReport& waiter : occupancy.queue) waiter.details.command = live_command(arena, waiter.details);
  mark_kept(occupancy,
            lease::read_promises(arena, directory, {.pool = own.facts.pool.entries}, ledger, {}, nullptr));
  return occupancy;
}

}  // namespace gpushim::cli
