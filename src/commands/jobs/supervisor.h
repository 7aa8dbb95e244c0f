// The one process that watches over a job, for `run --detach` and `run --time`.
//
// It starts the job as its child, and is a subreaper: whatever the job leaves behind becomes its child too.
// So every process of the job descends from it, whichever session or process group that has moved to. It
// reports the job's end as soon as the first process has ended, and stays until the last has, because those
// that are left keep the lease and are still under the time limit.
//
// A detached job would lose its output and its status with its supervisor. So the process that has waited
// stays as a standby, and is the supervisor's parent. If that is killed, the standby inherits the job and
// goes on.
#pragma once

#include <csignal>

#include "commands/jobs/stop_request.h"
#include "exec/startup.h"

namespace gpushim::cli {

struct JobEnd {
  enum Cause { by_itself, time_up, stopped };
  Cause cause = by_itself;
  StopRequest stop = {};
  int wait_status = 0;  // of the first process

  // A job that timed out or was cancelled never counts as a success, even if it has exited with 0.
  int exit_status() const;
};

// Whom the supervisor works for: a job's record, or a `gpushim run` in the foreground.
class JobObserver {
 public:
  // In the job's own process, before it becomes the command.
  virtual void prepare_job() {}
  virtual void on_start() = 0;
  virtual void on_pause(bool /*is_stopped*/) {}
  virtual void on_end(const JobEnd& end) = 0;
  // Then it has a standby, and even a plain SIGTERM ends the whole job. Any other signal is passed on to its
  // first process.
  virtual bool is_detached() const { return false; }
  // In the standby: when it has started the supervisor, and when it takes its place.
  virtual void on_standby() {}
  virtual void on_takeover() {}
  // A descriptor to read whenever it is ready, or -1.
  virtual int source() const { return -1; }
  virtual void read_source() {}

 protected:
  ~JobObserver() = default;
};

struct Signal {
  int number = 0;
  StopRequest stop = {};  // for SIGTERM

  explicit operator bool() const { return number != 0; }
};

// Blocks the signals that are meant for the job, and SIGCHLD, so that they can be read.
class SignalReader {
 public:
  SignalReader();
  int fd() const { return file_.get(); }
  // The next signal that a process has sent, if any. A terminal's signals reach the job by themselves.
  Signal next() const;
  // Undoes the blocking.
  void restore() const { sigprocmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
  sys::Fd file_;
};

// The launch must be bound. `time_limit` is in nanoseconds, or kForever. Throws Failure if it cannot start.
void supervise(const Startup& startup, int64_t time_limit, const SignalReader& signals,
               JobObserver& observer);

// The two ways into it. They return the exit status of `gpushim run`.
int run_detached(Startup& startup, const ExecFlags& flags);
int run_in_foreground(Startup& startup, const ExecFlags& flags);

// For the lease's details, rounded up.
inline int64_t seconds_allowed(int64_t time_limit) {
  return time_limit == kForever ? 0 : (time_limit + sys::kSecond - 1) / sys::kSecond;
}
// Completes "the job was".
std::string describe_time_limit(int64_t time_limit);

}  // namespace gpushim::cli
