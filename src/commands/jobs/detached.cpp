// gpushim run --detach
//
// The supervisor is itself the waiter, so a job in the queue costs one process, as any other does. It keeps
// the user's standard error until the job is queued or has started. Up to then a mistake is reported there,
// and no record is left.
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/print.h"
#include "commands/common/background.h"
#include "commands/common/child.h"
#include "commands/common/self.h"
#include "commands/jobs/records.h"
#include "commands/jobs/supervisor.h"

namespace gpushim::cli {
namespace {

volatile std::sig_atomic_t is_told_to_end = 0;

// By nvidia-smi's number, where that is known and names the whole GPU.
Words gpus_of(const Binding& binding) {
  Words gpus;
  for (const PoolEntry& entry : binding.facts.pool.at(arena(), binding.assignment.positions))
    gpus.push_back(entry.gpu != nullptr ? std::to_string(entry.gpu->index) : std::string(entry.spelling));
  for (string_view rest = gpus.empty() ? binding.effects.assigned : ""; !rest.empty();)
    gpus.emplace_back(take_until(rest, ','));
  return gpus;
}

Words words_in(char** command) {
  Words words;
  while (*command != nullptr) words.emplace_back(*command++);
  return words;
}

// The job writes into a pipe and not into the file. Otherwise a full disk would stop it, or lose its output
// unseen, and a program that opens /dev/stdout would empty the file.
class DetachedJob final : public JobObserver, public WaitListener {
 public:
  DetachedJob(Startup& startup, int64_t time_limit, sys::Fd submitter)
      : startup_(startup),
        time_limit_(time_limit),
        submitter_(std::move(submitter)),
        record_(words_in(startup.command()), valid_settings(observe_self()).text(Setting::name), time_limit) {
  }

  // Returns an exit status, which matters only if the job was not accepted.
  int run() {
    std::signal(SIGTERM, [](int) { is_told_to_end = 1; });
    const int status = startup_.bind(Abilities::full, {record_.id(), seconds_allowed(time_limit_), this})
                           .value_or(kExitOwnError);
    startup_.close_monitor();
    const SignalReader signals;
    std::signal(SIGTERM, SIG_DFL);
    const Binding* binding = startup_.binding();
    if (is_told_to_end != 0 ||
        (binding != nullptr && binding->assignment.lease_result == LeaseResult::cancelled))
      return give_up(JobState::cancelled, kExitOwnError);
    if (status != 0) return give_up(JobState::finished, status);
    try {
      std::tie(from_job_, to_supervisor_) = make_pipe();
      supervise(startup_, time_limit_, signals, *this);
    } catch (const Failure& failure) {
      print_line(failure.what());
      return give_up(JobState::finished, failure.status);
    }
    copy_what_is_left();
    return 0;
  }

 private:
  int give_up(JobState state, int status) {
    submitter_ ? record_.remove() : record_.add_end(state, status);
    return status;
  }

  void on_queued() override {
    if (!submitter_) return;
    dup2(record_.output(), STDERR_FILENO);
    sys::write(std::exchange(submitter_, sys::Fd()).get(), record_.id());
  }

  void prepare_job() override {
    setpgid(0, 0);  // or a `kill 0` in the job would reach its supervisor
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(to_supervisor_.get(), stream);
  }

  void on_start() override {
    to_supervisor_ = sys::Fd();
    record_.add_start(gpus_of(*startup_.binding()));
    on_queued();
  }

  void on_end(const JobEnd& end) override {
    copy_what_is_left();
    if (end.cause == JobEnd::time_up) say_time_is_up(time_limit_);
    note_loss(sys::call(SYS_fdatasync, record_.output()));
    record_.add_end(end.cause == JobEnd::time_up     ? JobState::timed_out
                    : end.cause == JobEnd::cancelled ? JobState::cancelled
                                                     : JobState::finished,
                    end.exit_status());
  }

  bool cancels_by_signal() const override { return true; }
  int source() const override { return from_job_.get(); }
  void read_source() override { copy_output(); }

  // Returns how much it has read.
  long copy_output() {
    char buffer[1 << 16];
    const ssize_t length = read(from_job_.get(), buffer, sizeof buffer);
    if (length == 0) from_job_ = sys::Fd();
    for (string_view rest(buffer, std::max<ssize_t>(length, 0)); !rest.empty();) {
      const long written = sys::write(record_.output(), rest);
      note_loss(written);
      rest = written > 0 ? skip(rest, written) : "";
    }
    return length;
  }

  // Only what is in the pipe now, since a process that the job has left behind may never stop writing.
  void copy_what_is_left() {
    int waiting = 0;
    ioctl(from_job_.get(), FIONREAD, &waiting);
    for (long left = waiting, length = 1; left > 0 && length > 0; left -= length) length = copy_output();
  }

  void note_loss(long result) {
    if (result < 0 && !std::exchange(has_lost_output_, true))
      record_.add_output_error(describe_error(result));
  }

  Startup& startup_;
  int64_t time_limit_;
  sys::Fd submitter_;  // until the job has been accepted
  RecordWriter record_;
  sys::Fd from_job_;
  sys::Fd to_supervisor_;
  bool has_lost_output_ = false;
};

}  // namespace

int run_detached(Startup& startup, int64_t time_limit) {
  auto [reader, writer] = make_pipe();
  const int supervisor = fork_or_fail();
  if (supervisor == 0) {
    leave_session(kSupervisorName);
    silence({STDIN_FILENO, STDOUT_FILENO});
    close_descriptors_except([kept = writer.get()](int fd) { return fd <= STDERR_FILENO || fd == kept; });
    reader.release();
    _exit(DetachedJob(startup, time_limit, std::move(writer)).run());
  }
  writer = sys::Fd();
  char id[16];
  if (const ssize_t length = read(reader.get(), id, sizeof id); length > 0) {
    print(std::string(id, length) + '\n');
    return 0;
  }
  int status = 0;
  waitpid(supervisor, &status, 0);
  return shell_status(status);
}

}  // namespace gpushim::cli
