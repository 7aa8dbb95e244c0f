// The keeper of a job's own MPS daemon. bind/mps_client.h has the overview.
#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "bind/environ.h"
#include "commands/common/background.h"
#include "commands/common/child.h"
#include "commands/common/commands.h"
#include "commands/common/self.h"
#include "commands/common/system_files.h"
#include "commands/jobs/family.h"
#include "commands/jobs/mps_control.h"
#include "exec/target.h"
#include "known/vendors/nvidia.h"
#include "lease/files/locked_file.h"
#include "node/system/mps.h"
#include "node/system/process.h"

namespace gpushim::cli {
namespace {

sys::Fd open_clients_file(const std::filesystem::path& directory) {
  return sys::open((directory / lease::kMpsClientsFile).c_str(), O_RDWR | O_NOFOLLOW);
}

// The file goes last, because a new client that finds it waits for the lock.
void remove_daemons_directory(const std::filesystem::path& directory) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(directory, ignored)) {
    if (entry.path().filename() != lease::kMpsClientsFile) std::filesystem::remove(entry.path(), ignored);
  }
  std::filesystem::remove(directory / lease::kMpsClientsFile, ignored);
  rmdir(directory.c_str());
}

// A scheduler may kill a keeper along with its job.
void remove_dead_directories(const std::filesystem::path& leases) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(leases, ignored)) {
    struct stat status {};
    if (!has_prefix(entry.path().filename().string(), lease::kMpsPrefix) ||
        sys::stat_link(AT_FDCWD, entry.path().c_str(), status) != 0 || !S_ISDIR(status.st_mode) ||
        status.st_uid != sys::uid())
      continue;
    const sys::Fd clients = open_clients_file(entry.path());
    if (lease::set_lock(clients.get(), F_WRLCK, 0, 1) == 0 && !has_mps_daemon(arena(), entry.path().string()))
      remove_daemons_directory(entry.path());
  }
}

// The daemon runs in the foreground, as a child that cannot outlive its keeper. It serves all ranks, so it
// does not keep to the CPUs of the one that started it.
int start_mps_daemon(const std::filesystem::path& log) {
  const int daemon = fork_or_fail();
  if (daemon != 0) return daemon;
  prctl(PR_SET_NAME, "gpushim");  // so that it is not taken for a keeper
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  cpu_set_t every_cpu;
  std::memset(&every_cpu, 0xff, sizeof every_cpu);
  sched_setaffinity(0, sizeof every_cpu, &every_cpu);
  const sys::Fd output = sys::open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND, AT_FDCWD, 0600);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(output.get(), stream);
  execlp(kMpsControl, kMpsControl, "-f", nullptr);
  _exit(kExitCannotRun);
}

// Returns why it has not come up, or nothing.
std::string await_mps_daemon(int daemon, const std::filesystem::path& directory,
                             const std::filesystem::path& log) {
  const FollowedProcess process(daemon);
  const int64_t deadline = sys::now() + 30 * sys::kSecond;
  while (!has_mps_daemon(arena(), directory.string())) {
    if (sys::now() > deadline) return fmt::format("{} did not start within 30 s", kMpsControl);
    if (process.outlives(2 * sys::kMillisecond)) continue;
    const std::string output = read_whole_file(log);
    const string_view lines = trim(output);
    return fmt::format("{} has ended: {}", kMpsControl, skip(lines, lines.rfind('\n') + 1));
  }
  return "";
}

// The daemon and its servers, which have no client by now. A server whose daemon has died is this process's
// child too.
void kill_descendants() {
  const int64_t deadline = sys::now() + 5 * sys::kSecond;
  const auto is_child = [](int pid) { return process_status(pid).parent == getpid(); };
  for (int reaped = 0; (reaped = waitpid(-1, nullptr, WNOHANG)) >= 0 && sys::now() < deadline;) {
    if (reaped > 0) continue;
    for (const int pid : find_family(is_child).processes) kill(pid, SIGKILL);
    sys::sleep(10 * sys::kMillisecond);
  }
}

[[noreturn]] void keep_mps_daemon(const std::filesystem::path& directory, sys::Fd to_client) {
  leave_session(kMpsKeeperName);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  sys::call(SYS_chdir, "/");
  silence({STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO});
  close_descriptors_except([&](int fd) { return fd <= STDERR_FILENO || fd == to_client.get(); });
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, [](int) {});
  setenv("CUDA_MPS_LOG_DIRECTORY", directory.c_str(), 0);

  const sys::Fd clients = open_clients_file(directory);
  const std::filesystem::path log = directory / "daemon.log";
  const int daemon = start_mps_daemon(log);
  sys::write(to_client.get(), await_mps_daemon(daemon, directory, log));
  to_client = sys::Fd();
  remove_dead_directories(directory.parent_path());

  struct flock alone {};
  alone.l_type = F_WRLCK;
  alone.l_len = 1;
  constexpr int kAwaitOfdLock = 38;  // F_OFD_SETLKW, which the headers of glibc 2.17 lack
  while (sys::call(SYS_fcntl, clients.get(), kAwaitOfdLock, &alone) == -EINTR) continue;
  // If an earlier keeper of a daemon that died has cleaned up, the path may be a new daemon's by now.
  struct stat status {};
  const bool is_own = sys::stat(clients.get(), status) == 0 && status.st_nlink > 0;
  if (is_own) ask_mps_daemon(directory, "quit -t 2");
  kill_descendants();
  if (is_own) remove_daemons_directory(directory);
  _exit(0);
}

}  // namespace

// Returns once the daemon listens, and otherwise prints why it does not.
int run_mps_keeper() {
  const std::filesystem::path directory = current_environment()[nvidia::kMpsDirectory];
  if (!has_prefix(directory.filename().string(), lease::kMpsPrefix))
    throw Failure("mps-keeper is gpushim's own; use --mps");
  const bool is_installed = !find_program(kMpsControl).empty();
  if (!is_installed || is_simulated()) {
    print(is_installed ? "the node is simulated" : fmt::format("{} is not on the PATH", kMpsControl));
    return kExitProblem;
  }
  auto [reader, writer] = make_pipe();
  if (fork_or_fail() == 0) keep_mps_daemon(directory, std::move(writer));
  writer = sys::Fd();
  char failure[512];
  print({failure, static_cast<size_t>(std::max<ssize_t>(read(reader.get(), failure, sizeof failure), 0))});
  return 0;
}

}  // namespace gpushim::cli
