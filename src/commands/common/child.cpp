#include "commands/common/child.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/print.h"
#include "commands/common/output.h"

namespace gpushim::cli {
namespace {

pid_t start(const std::function<void()>& run) {
  const pid_t child = fork_or_fail();
  if (child > 0) return child;
  try {
    run();
    _exit(kExitOwnError);
  } catch (const Failure& failure) {
    print_line(failure.what());
    _exit(failure.status);
  }
}

}  // namespace

int fork_or_fail() {
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = fork();
  if (child < 0) throw Failure(std::string("cannot start a process: ") + std::strerror(errno));
  return child;
}

std::pair<sys::Fd, sys::Fd> make_pipe() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw Failure(std::string("cannot make a pipe: ") + std::strerror(errno));
  return {sys::above_standard_streams(sys::Fd(ends[0])), sys::above_standard_streams(sys::Fd(ends[1]))};
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? kExitSignalBase + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

std::vector<char*> pointers_to(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

void become(const std::vector<std::string>& command) {
  execvp(command[0].c_str(), pointers_to(command).data());
  const int error = errno;
  throw Failure("cannot run '" + command[0] + "': " + std::strerror(error) + "; check its name and PATH",
                error == ENOENT ? kExitNotFound : kExitCannotRun);
}

int run_and_wait(const std::vector<std::string>& command) {
  sigset_t watched;
  sigset_t before;
  sigemptyset(&watched);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2})
    sigaddset(&watched, signal);
  sigprocmask(SIG_BLOCK, &watched, &before);
  const pid_t child = start([&] {
    sigprocmask(SIG_SETMASK, &before, nullptr);
    become(command);
  });
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    siginfo_t received{};
    const int signal = sigwaitinfo(&watched, &received);
    // A terminal's signals have reached the child already.
    if (signal > 0 && signal != SIGCHLD && received.si_code != SI_KERNEL) kill(child, signal);
  }
  return shell_status(status);
}

std::optional<std::string> output_of(const std::vector<std::string>& command) {
  return output_of([&] { become(command); });
}

std::optional<std::string> output_of(const std::function<void()>& run) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return {};
  const pid_t child = start([&] {
    dup2(ends[1], STDOUT_FILENO);
    run();
  });
  close(ends[1]);
  std::string output;
  char buffer[4096];
  for (ssize_t length = 0; (length = read(ends[0], buffer, sizeof buffer)) > 0;)
    output.append(buffer, length);
  close(ends[0]);
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0 ? std::optional(output) : std::nullopt;
}

}  // namespace gpushim::cli
