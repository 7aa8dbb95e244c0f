// The one process that watches over a job, for `run --detach` and `run --time`.
//
// It starts the job as its child, and is a subreaper: whatever the job leaves behind becomes its child too.
// So every process of the job descends from it, whichever session or process group that has moved to. It
// reports the job's end as soon as the first process has ended, and stays until the last has, because those
// that are left keep the lease and are still under the time limit.
#pragma once

#include <csignal>

#include "exec/startup.h"

namespace gpushim::cli {

struct JobEnd {
  enum Cause { by_itself, time_up, cancelled };
  Cause cause = by_itself;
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
  // Whether SIGTERM ends the whole job. Any other signal is passed on to the job's first process.
  virtual bool cancels_by_signal() const { return false; }
  // A descriptor to read whenever it is ready, or -1.
  virtual int source() const { return -1; }
  virtual void read_source() {}

 protected:
  ~JobObserver() = default;
};

// Blocks the signals that are meant for the job, and SIGCHLD, so that they can be read.
class SignalReader {
 public:
  SignalReader();
  int fd() const { return file_.get(); }
  // The next signal that a process has sent, or 0. A terminal's signals reach the job by themselves.
  int next() const;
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
int run_detached(Startup& startup, int64_t time_limit);
int run_in_foreground(Startup& startup, int64_t time_limit);

// For the lease's details, rounded up.
inline int64_t seconds_allowed(int64_t time_limit) {
  return time_limit == kForever ? 0 : (time_limit + sys::kSecond - 1) / sys::kSecond;
}
// What a job is told when it has reached its limit.
void say_time_is_up(int64_t time_limit);

}  // namespace gpushim::cli
