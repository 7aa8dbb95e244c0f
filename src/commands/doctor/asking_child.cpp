#include "commands/doctor/asking_child.h"

#include <sys/wait.h>
#include <unistd.h>

#include "base/sys.h"
#include "commands/common/background.h"
#include "commands/common/output.h"
#include "model/environment.h"

namespace gpushim::cli {

void switch_gpushim_off() {
  setenv("GPUSHIM_POLICY", "off", 1);    // or a preloaded library would take a lease
  unsetenv(kAssignmentVariable.data());  // or the policy would give a rank its pool back
}

ChildAnswer ask_in_child(int64_t time_limit, const std::function<nlohmann::json()>& ask) {
  int ends[2];
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw Failure("cannot start a process to ask the driver; raise 'ulimit -u' or 'ulimit -n'");
  if (child == 0) {
    // A child that hangs in the kernel must not hold the caller's pipes.
    silence({STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO});
    const std::vector<uint8_t> bytes = nlohmann::json::to_cbor(ask());
    _exit(write(ends[1], bytes.data(), bytes.size()) < 0 ? 1 : 0);
  }
  close(ends[1]);
  const sys::Fd input(ends[0]);
  const int64_t start = sys::now();
  std::string bytes;
  while (sys::wait_readable(input.get(), time_limit - (sys::now() - start)) != 0) {
    char buffer[4096];
    const ssize_t length = read(input.get(), buffer, sizeof buffer);
    if (length > 0) {
      bytes.append(buffer, length);
      continue;
    }
    int status = 0;
    waitpid(child, &status, 0);
    const nlohmann::json answer = nlohmann::json::from_cbor(bytes, true, false);
    if (answer.is_discarded()) return {std::nullopt, WIFSIGNALED(status) ? WTERMSIG(status) : -1};
    return {std::make_optional<nlohmann::json>(answer)};
  }
  kill(child, SIGKILL);
  return {};
}

}  // namespace gpushim::cli
