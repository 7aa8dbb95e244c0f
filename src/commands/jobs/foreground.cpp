// gpushim run --time, without --detach.
//
// The process that the user started takes the lease, and then stands in for the job: it passes signals on,
// stops when the job stops, and exits as the job does. The job stays in its process group, and so keeps the
// terminal. The supervisor is a process of its own, so that the limit holds after the stand-in has gone.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/print.h"
#include "commands/common/background.h"
#include "commands/common/child.h"
#include "commands/common/output.h"
#include "commands/jobs/supervisor.h"

namespace gpushim::cli {
namespace {

class Foreground final : public JobObserver {
 public:
  Foreground(int pid, int pipe, int signals) : pid_(pid), pipe_(pipe), signals_(signals) {}

  void on_start() override {
    close_descriptors_except([&](int fd) { return fd == pipe_ || fd == signals_; });
  }
  void on_pause(bool is_stopped) override {
    if (getppid() == pid_) kill(pid_, is_stopped ? SIGSTOP : SIGCONT);
  }
  void on_end(const JobEnd& end) override {
    sys::call(SYS_write, pipe_, &end, sizeof end);
    on_pause(false);
  }

 private:
  int pid_;
  int pipe_;
  int signals_;
};

// A shell leaves a loop after Ctrl-C only if its child has died of the signal.
void die_of(int signal, const SignalReader& signals) {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  while (signals.next()) continue;
  std::signal(signal, SIG_DFL);
  signals.restore();
  raise(signal);
}

}  // namespace

int run_in_foreground(Startup& startup, const ExecFlags& flags) {
  const int64_t time_limit = flags.time_limit;
  if (const int status =
          startup
              .bind(Abilities::full, {.seconds = seconds_allowed(time_limit), .goes_first = flags.goes_first})
              .value_or(kExitOwnError))
    return status;
  startup.close_monitor();

  const SignalReader signals;
  auto [reader, writer] = make_pipe();
  Foreground stand_in(getpid(), writer.get(), signals.fd());
  retitle(kSupervisorName);
  const int supervisor = fork_or_fail();
  if (supervisor == 0) {
    supervise(startup, time_limit, signals, stand_in);
    _exit(0);
  }
  writer = sys::Fd();

  for (pollfd sources[] = {{reader.get(), POLLIN, 0}, {signals.fd(), POLLIN, 0}}; sources[0].revents == 0;) {
    poll(sources, std::size(sources), -1);
    while (const Signal signal = signals.next()) {
      if (signal.stop)
        send_stop_request(supervisor, signal.stop);
      else
        kill(supervisor, signal.number);
    }
  }
  JobEnd end;
  if (read(reader.get(), &end, sizeof end) != sizeof end)
    throw Failure("the job's supervisor has died, so --time no longer holds; see 'gpushim status'");
  if (end.cause == JobEnd::time_up) {
    print_line("the job was " + describe_time_limit(time_limit));
  } else if (WIFSIGNALED(end.wait_status)) {
    die_of(WTERMSIG(end.wait_status), signals);
  }
  return end.exit_status();
}

}  // namespace gpushim::cli
