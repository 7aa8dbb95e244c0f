#include "commands/jobs/family.h"

#include <fmt/format.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <map>
#include <set>

#include "commands/common/background.h"
#include "commands/common/system_files.h"
#include "commands/jobs/mps_control.h"
#include "node/system/process.h"

namespace gpushim::cli {
namespace {

std::vector<int> numbered_entries(const std::string& path) {
  sys::Scratch arena;
  const sys::Fd directory = sys::open(path.c_str(), O_DIRECTORY);
  std::vector<int> numbers;
  sys::Listing listing(arena, directory.get());
  while (const char* name = listing.next()) {
    if (const std::optional<int> number = parse_int(name)) numbers.push_back(*number);
  }
  return numbers;
}

// A process whose first thread has left looks like a zombie, although its other threads may go on.
bool has_ended(int pid, const ProcessStatus& status) {
  return status.zombie && numbered_entries(fmt::format("/proc/{}/task", pid)).size() <= 1;
}

bool is_killed_by_sigterm(int pid) {
  const std::string status = read_whole_file(fmt::format("/proc/{}/status", pid));
  for (string_view rest = status; !rest.empty();) {
    string_view line = take_until(rest, '\n');
    if (has_word("SigIgn SigCgt", take_until(line, ':')) &&
        (parse_number(trim(line), 16).value_or(0) & sys::signal_bit(SIGTERM)) != 0)
      return false;
  }
  return true;
}

}  // namespace

Family find_family(const std::function<bool(int pid)>& is_root) {
  std::map<int, ProcessStatus> processes;
  std::multimap<int, int> children;
  std::vector<int> unvisited;
  for (const int pid : numbered_entries("/proc")) {
    children.emplace((processes[pid] = process_status(pid)).parent, pid);
    if (is_root(pid)) unvisited.push_back(pid);
  }
  Family family;
  std::map<int, int> parents;
  while (!unvisited.empty()) {
    const int pid = unvisited.back();
    unvisited.pop_back();
    const auto process = processes.extract(pid);
    if (process.empty() || process.mapped().name.view() == kMpsKeeperName) continue;
    parents[pid] = process.mapped().parent;
    for (auto [child, end] = children.equal_range(pid); child != end; ++child)
      unvisited.push_back(child->second);
    if (pid != getpid() && !has_ended(pid, process.mapped()) && kill(pid, 0) == 0)
      (is_supervisor(pid) ? family.supervisors : family.processes).push_back(pid);
  }
  // A second SIGTERM would interrupt a job that is saving its work after the first.
  const std::set<int> supervisors(family.supervisors.begin(), family.supervisors.end());
  for (const int pid : family.processes) {
    int ancestor = pid;
    while (parents.contains(ancestor) && !supervisors.contains(ancestor)) ancestor = parents[ancestor];
    if (!supervisors.contains(ancestor)) family.unsupervised.push_back(pid);
  }
  return family;
}

// A holder has the file mapped, or else a descriptor with the lock on it.
bool holds_lease(int pid, const struct stat& file) {
  if (has_mapped(pid, fmt::format(" {:02x}:{:02x} {} ", major(file.st_dev), minor(file.st_dev), file.st_ino)))
    return true;
  return std::ranges::any_of(numbered_entries(fmt::format("/proc/{}/fd", pid)), [&](int fd) {
    struct stat opened {};
    return has_part(read_whole_file(fmt::format("/proc/{}/fdinfo/{}", pid, fd)), "OFDLCK") &&
           stat(fmt::format("/proc/{}/fd/{}", pid, fd).c_str(), &opened) == 0 &&
           opened.st_dev == file.st_dev && opened.st_ino == file.st_ino;
  });
}

// The supervisors come first, so that no job which waits inside the lease starts as another ends.
void ask_to_end(const Family& family, const StopRequest& why) {
  for (const int pid : family.supervisors) send_stop_request(pid, why);
  // One that handles the signal may still need its GPU, as for a checkpoint.
  std::vector<int> dying;
  std::ranges::copy_if(family.unsupervised, std::back_inserter(dying), is_killed_by_sigterm);
  terminate_mps_clients(dying);
  for (const int signal : {SIGTERM, SIGCONT}) {
    for (const int pid : family.unsupervised) kill(pid, signal);
  }
}

void kill_all(const Family& family) {
  // A job may have queued more of them during its grace.
  for (const int pid : family.supervisors) send_stop_request(pid, {StopRequest::outer_job});
  terminate_mps_clients(family.processes);
  for (const int pid : family.processes) kill(pid, SIGKILL);
}

}  // namespace gpushim::cli
