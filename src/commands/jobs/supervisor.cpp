#include "commands/jobs/supervisor.h"

#include <fmt/format.h>
#include <sys/mman.h>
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

// It is in memory that the standby shares.
struct JobProgress {
  int64_t start = sys::now(CLOCK_BOOTTIME);
  int job = -1;  // the first process; 0 once it has ended
  std::optional<int64_t> kill_at;
  JobEnd end;
  bool has_reported = false;
};

class Supervisor {
 public:
  Supervisor(JobProgress& progress, int64_t time_limit, const SignalReader& signals, JobObserver& observer)
      : progress_(progress), time_limit_(time_limit), signals_(signals), observer_(observer) {}

  void run() {
    for (;;) {
      const bool has_children = reap();
      // At a shutdown the job and its supervisor are signalled together, and the job may be quicker.
      read_signals();
      if (elapsed() >= time_limit_ && has_children) begin_to_end({JobEnd::time_up});
      const bool is_grace_over = progress_.kill_at && elapsed() >= *progress_.kill_at;
      if (is_grace_over) kill_all(family());
      const bool is_done = progress_.end.cause == JobEnd::by_itself || !has_children;
      if (progress_.job == 0 && is_done && !std::exchange(progress_.has_reported, true))
        observer_.on_end(progress_.end);
      if (!has_children) return;
      sleep(is_grace_over ? 100 * sys::kMillisecond : progress_.kill_at.value_or(time_limit_) - elapsed());
    }
  }

 private:
  int64_t elapsed() const { return sys::now(CLOCK_BOOTTIME) - progress_.start; }
  static Family family() {
    return find_family([](int pid) { return pid == getpid(); });
  }

  // Returns whether any child is left. A subreaper with none has no other descendants either.
  bool reap() {
    int status = 0;
    int pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0) {
      if (pid != progress_.job) continue;
      if (WIFEXITED(status) || WIFSIGNALED(status)) {
        progress_.end.wait_status = status;
        progress_.job = 0;
      } else {
        observer_.on_pause(WIFSTOPPED(status));
      }
    }
    return pid == 0;
  }

  void begin_to_end(const JobEnd& why) {
    if (progress_.kill_at) return;
    progress_.kill_at = elapsed() + kGrace;
    progress_.end = {why.cause, why.stop, progress_.end.wait_status};
    ask_to_end(family(),
               why.stop.kind == StopRequest::system ? why.stop : StopRequest{StopRequest::outer_job});
  }

  void read_signals() {
    while (const Signal signal = signals_.next()) {
      const StopRequest::Kind kind = signal.stop.kind;
      const bool is_plain = kind == StopRequest::signal || kind == StopRequest::system;
      if (kind == StopRequest::cancel_if_waiting) continue;
      if (signal.stop && (observer_.is_detached() || !is_plain)) {
        begin_to_end({JobEnd::stopped, signal.stop});
      } else if (progress_.job > 0) {
        kill(progress_.job, signal.number);
      }
    }
  }

  // The limit counts a suspended machine's time, and poll() does not, so no sleep is long.
  void sleep(int64_t nanoseconds) {
    pollfd sources[] = {{signals_.fd(), POLLIN, 0}, {observer_.source(), POLLIN, 0}};
    if (!has_ended_child()) sys::poll(sources, std::min(nanoseconds, 60 * sys::kSecond));
    if (sources[1].revents != 0) observer_.read_source();
  }

  // Its SIGCHLD may have been read already, with the other signals.
  static bool has_ended_child() {
    siginfo_t child{};
    return waitid(P_ALL, 0, &child, WEXITED | WSTOPPED | WCONTINUED | WNOHANG | WNOWAIT) == 0 &&
           child.si_pid != 0;
  }

  JobProgress& progress_;
  const int64_t time_limit_;
  const SignalReader& signals_;
  JobObserver& observer_;
};

// Passes signals on until the supervisor has ended. Returns whether it was killed.
bool stand_by(int supervisor, const SignalReader& signals) {
  for (int status = 0;; sys::wait_readable(signals.fd(), kForever)) {
    while (const Signal signal = signals.next()) {
      if (signal.stop)
        send_stop_request(supervisor, signal.stop);
      else
        kill(supervisor, signal.number);
    }
    if (waitpid(supervisor, &status, WNOHANG) != 0) return WIFSIGNALED(status);
  }
}

void start_job(const Startup& startup, const SignalReader& signals, JobObserver& observer,
               JobProgress& progress) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const int job = fork_or_fail();
  if (job == 0) {
    prctl(PR_SET_NAME, "gpushim");  // so that it counts as the job's own from the start
    observer.prepare_job();
    signals.restore();
    _exit(startup.become());
  }
  progress.job = job;
  setsid();
  sys::call(SYS_chdir, "/");
  observer.on_start();
}

}  // namespace

int JobEnd::exit_status() const {
  if (cause == time_up) return kExitTimeUp;
  return cause == stopped && wait_status == 0 ? kExitSignalBase + SIGTERM : shell_status(wait_status);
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

Signal SignalReader::next() const {
  for (signalfd_siginfo signal{}; read(fd(), &signal, sizeof signal) > 0;) {
    // A failed write of this process's own raises a signal in its own name.
    const int sender = static_cast<int>(signal.ssi_pid);
    if (signal.ssi_code > 0 || signal.ssi_signo == SIGCHLD || sender == getpid()) continue;
    if (signal.ssi_signo != SIGTERM) return {static_cast<int>(signal.ssi_signo)};
    return {SIGTERM, read_stop_request(signal.ssi_code, sender, signal.ssi_uid, signal.ssi_ptr)};
  }
  return {};
}

void supervise(const Startup& startup, int64_t time_limit, const SignalReader& signals,
               JobObserver& observer) {
  void* shared =
      mmap(nullptr, sizeof(JobProgress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::bad_alloc();
  JobProgress& progress = *new (shared) JobProgress;
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const int standby = getpid();
  if (const int supervisor = observer.is_detached() ? fork_or_fail() : 0) {
    retitle(kStandbyName);
    sys::call(SYS_chdir, "/");
    observer.on_standby();
    if (!stand_by(supervisor, signals)) return;
    retitle(kSupervisorName);
    observer.on_takeover();
  } else {
    start_job(startup, signals, observer, progress);
  }
  Supervisor(progress, time_limit, signals, observer).run();
  if (getppid() == standby) kill(standby, SIGCONT);  // it has the lease too, and may have been stopped
}

std::string describe_time_limit(int64_t time_limit) {
  return fmt::format("ended after its --time of {}", describe_duration(seconds_allowed(time_limit)).view());
}

}  // namespace gpushim::cli
