#include "commands/jobs/supervisor.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/print.h"
#include "commands/common/background.h"
#include "commands/common/child.h"
#include "commands/jobs/family.h"
#include "exec/exit_codes.h"

namespace gpushim::cli {
namespace {

class Supervisor {
 public:
  Supervisor(int job, int64_t time_limit, const SignalReader& signals, JobObserver& observer)
      : job_(job), time_limit_(time_limit), signals_(signals), principal_(observer) {}

  void run() {
    for (;;) {
      reap();
      if (elapsed() >= time_limit_) begin_to_end(JobEnd::time_up);
      const bool is_grace_over = kill_at_ && elapsed() >= *kill_at_;
      if (is_grace_over) kill_all(family());
      if (job_ == 0 && end_.cause == JobEnd::by_itself) report();
      if (job_ == 0 && has_lost_child_ && family().empty()) return report();
      has_lost_child_ = false;
      sleep(is_grace_over ? 100 * sys::kMillisecond : kill_at_.value_or(time_limit_) - elapsed());
    }
  }

 private:
  int64_t elapsed() const { return sys::now(CLOCK_BOOTTIME) - start_; }
  static std::vector<int> family() {
    return find_family([](int pid) { return pid == getpid(); });
  }

  void reap() {
    int status = 0;
    for (int pid = 0; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
      const bool has_ended = WIFEXITED(status) || WIFSIGNALED(status);
      has_lost_child_ |= has_ended;
      if (pid != job_) continue;
      if (has_ended) {
        job_ = 0;
        end_.wait_status = status;
      } else {
        principal_.on_pause(WIFSTOPPED(status));
      }
    }
  }

  void begin_to_end(JobEnd::Cause cause) {
    if (kill_at_) return;
    kill_at_ = elapsed() + kGrace;
    end_.cause = cause;
    ask_to_end(family());
  }

  void report() {
    if (!std::exchange(has_reported_, true)) principal_.on_end(end_);
  }

  // The limit counts a suspended machine's time, and poll() does not, so no sleep is long.
  void sleep(int64_t nanoseconds) {
    pollfd sources[] = {{signals_.fd(), POLLIN, 0}, {principal_.source(), POLLIN, 0}};
    sys::poll(sources, std::min(nanoseconds, 60 * sys::kSecond));
    if (sources[1].revents != 0) principal_.read_source();
    while (const int signal = signals_.next()) {
      if (signal == SIGTERM && principal_.cancels_by_signal()) {
        begin_to_end(JobEnd::cancelled);
      } else if (job_ != 0) {
        kill(job_, signal);
      }
    }
  }

  int job_;  // the first process; 0 once it has ended
  const int64_t start_ = sys::now(CLOCK_BOOTTIME);
  const int64_t time_limit_;
  const SignalReader& signals_;
  JobObserver& principal_;
  std::optional<int64_t> kill_at_;
  JobEnd end_;
  bool has_lost_child_ = false;
  bool has_reported_ = false;
};

}  // namespace

int JobEnd::exit_status() const {
  if (cause == time_up) return kExitTimeUp;
  return cause == cancelled && wait_status == 0 ? kExitSignalBase + SIGTERM : shell_status(wait_status);
}

SignalReader::SignalReader() {
  sigset_t read;
  sigemptyset(&read);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE,
                           SIGXFSZ, SIGTSTP, SIGTTIN, SIGTTOU})
    sigaddset(&read, signal);
  sigprocmask(SIG_BLOCK, &read, &before_);
  file_ = sys::above_standard_streams(sys::Fd(signalfd(-1, &read, SFD_NONBLOCK | SFD_CLOEXEC)));
}

int SignalReader::next() const {
  for (signalfd_siginfo signal{}; read(fd(), &signal, sizeof signal) > 0;) {
    // A failed write of this process's own raises a signal in its own name.
    if (signal.ssi_code <= 0 && signal.ssi_signo != SIGCHLD && static_cast<int>(signal.ssi_pid) != getpid())
      return static_cast<int>(signal.ssi_signo);
  }
  return 0;
}

void supervise(const Startup& startup, int64_t time_limit, const SignalReader& signals,
               JobObserver& observer) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const int job = fork_or_fail();
  if (job == 0) {
    prctl(PR_SET_NAME, "gpushim");  // so that it counts as the job's own from the start
    observer.prepare_job();
    signals.restore();
    _exit(startup.become());
  }
  leave_session(kSupervisorName);
  sys::call(SYS_chdir, "/");
  Supervisor supervisor(job, time_limit, signals, observer);
  observer.on_start();
  supervisor.run();
}

void say_time_is_up(int64_t time_limit) {
  print_line(fmt::format("the job was ended after its --time of {}",
                         describe_duration(seconds_allowed(time_limit)).view()));
}

}  // namespace gpushim::cli
