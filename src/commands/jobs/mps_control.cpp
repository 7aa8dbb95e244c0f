#include "commands/jobs/mps_control.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iterator>
#include <map>
#include <sstream>

#include "commands/common/child.h"
#include "commands/common/output.h"
#include "commands/common/system_files.h"
#include "known/vendors/nvidia.h"
#include "lease/files/format.h"
#include "node/system/mps.h"

namespace gpushim::cli {
namespace {

constexpr int64_t kPatienceWithMps = 3 * sys::kSecond;

// Where the daemon is that the process would be a client of. Empty if it has not loaded the driver.
std::string mps_directory_of(int pid) {
  const std::string maps = read_whole_file(fmt::format("/proc/{}/maps", pid));
  if (!has_part(maps, "/libcuda.so")) return "";
  // A client of a job's own daemon has a file of that directory mapped.
  if (const size_t name = maps.find(fmt::format("/{}", lease::kMpsPrefix)); name != std::string::npos) {
    const size_t start = maps.find('/', maps.rfind('\n', name) + 1);
    return maps.substr(start, maps.find('/', name + 1) - start);
  }
  const std::string environment = read_whole_file(fmt::format("/proc/{}/environ", pid));
  for (string_view rest = environment; !rest.empty();) {
    string_view value = take_until(rest, '\0');
    if (take_until(value, '=') == nvidia::kMpsDirectory && !value.empty()) return std::string(value);
  }
  return std::string(nvidia::kDefaultMpsDirectory);
}

std::vector<int> pids_in(const std::optional<std::string>& answer) {
  std::istringstream words(answer.value_or(""));
  return {std::istream_iterator<int>(words), {}};
}

void terminate_clients_of(const std::string& directory, const std::vector<int>& pids) {
  for (const int server : pids_in(ask_mps_daemon(directory, "get_server_list"))) {
    for (const int client : pids_in(ask_mps_daemon(directory, fmt::format("get_client_list {}", server)))) {
      if (contains(pids, client) &&
          !ask_mps_daemon(directory, fmt::format("terminate_client {} {}", server, client)))
        return;
    }
  }
}

}  // namespace

std::optional<std::string> ask_mps_daemon(const std::string& directory, const std::string& command) try {
  auto [input, to_control] = make_pipe();
  auto [from_control, output] = make_pipe();
  sys::write(to_control.get(), command + '\n');
  to_control = sys::Fd();
  const int control = fork_or_fail();
  if (control == 0) {
    dup2(input.get(), STDIN_FILENO);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(output.get(), stream);
    setenv(nvidia::kMpsDirectory.data(), directory.c_str(), 1);
    execlp(kMpsControl, kMpsControl, nullptr);
    _exit(1);
  }
  output = sys::Fd();
  const int64_t deadline = sys::now() + kPatienceWithMps;
  std::string answer;
  ssize_t length = -1;
  while (length != 0 && sys::now() < deadline) {
    if (sys::wait_readable(from_control.get(), kPatienceWithMps / 30) <= 0) continue;
    char buffer[4096];
    length = read(from_control.get(), buffer, sizeof buffer);
    answer.append(buffer, std::max<ssize_t>(length, 0));
  }
  kill(control, SIGKILL);
  waitpid(control, nullptr, 0);
  return length == 0 ? std::optional(answer) : std::nullopt;
} catch (const Failure&) {
  return {};  // a job must be ended even where no process can be started
}

void terminate_mps_clients(const std::vector<int>& pids) {
  std::map<std::string, std::vector<int>> by_daemon;
  for (const int pid : pids) by_daemon[mps_directory_of(pid)].push_back(pid);
  sys::Scratch arena;
  for (const auto& [directory, clients] : by_daemon) {
    if (!directory.empty() && has_mps_daemon(arena, directory)) terminate_clients_of(directory, clients);
  }
}

}  // namespace gpushim::cli
