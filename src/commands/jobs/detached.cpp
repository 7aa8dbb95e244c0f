// gpushim run --detach
//
// The supervisor is itself the waiter, so a job in the queue costs one process, as any other does. It keeps
// the user's standard error until the job is queued or has started. Up to then a mistake is reported there,
// and no record is left.
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>

#include "base/loader.h"
#include "base/print.h"
#include "commands/common/background.h"
#include "commands/common/child.h"
#include "commands/common/logout.h"
#include "commands/common/self.h"
#include "commands/jobs/job_names.h"
#include "commands/jobs/request.h"
#include "commands/jobs/supervisor.h"
#include "lease/claims/ledger.h"

namespace gpushim::cli {
namespace {

// What has come while the job waits.
std::atomic<StopRequest> early_stop;

void catch_stop_requests() {
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t* signal, void*) {
    if (!early_stop.load())
      early_stop = read_stop_request(signal->si_code, signal->si_pid, signal->si_uid,
                                     reinterpret_cast<uint64_t>(signal->si_value.sival_ptr));
  };
  sigaction(SIGTERM, &action, nullptr);
}

void mask_stop_requests(int how) {
  const sys::SignalSet signals = sys::signal_bit(SIGTERM);
  sys::call(SYS_rt_sigprocmask, how, &signals, nullptr, sizeof signals);
}

JobState state_after(const StopRequest& stop) {
  return stop.kind == StopRequest::system ? JobState::lost : JobState::cancelled;
}

// By nvidia-smi's number, where that is known and names the whole GPU.
Words gpus_of(const Binding& binding) {
  Words gpus;
  for (const PoolEntry& entry : binding.facts.pool.at(arena(), binding.assignment.positions))
    gpus.push_back(entry.gpu != nullptr ? std::to_string(entry.gpu->index) : std::string(entry.spelling));
  for (string_view rest = gpus.empty() ? binding.effects.assigned : ""; !rest.empty();)
    gpus.emplace_back(take_until(rest, ','));
  return gpus;
}

// The job writes into a pipe and not into the file. Otherwise a full disk would stop it, or lose its output
// unseen, and a program that opens /dev/stdout would empty the file.
class DetachedJob final : public JobObserver, public WaitListener {
 public:
  DetachedJob(Startup& startup, const ExecFlags& flags, const JobRecord& job, const JobRequest& request,
              sys::Fd submitter)
      : startup_(startup),
        flags_(flags),
        after_(job.after),
        submitter_(std::move(submitter)),
        record_(job, write_request(request)) {}

  // Returns an exit status, which matters only if the job was not accepted.
  int run(const SignalReader& signals) {
    try {
      if (const std::optional<int> status = wait_for_turn(signals)) return *status;
      std::tie(from_job_, to_supervisor_) = make_pipe();
      supervise(startup_, flags_.time_limit, signals, *this);
    } catch (const Failure& failure) {
      print_line(failure.what());
      return give_up(JobState::finished, failure.status);
    }
    copy_what_is_left();
    return 0;
  }

 private:
  // Nothing if the job is to start.
  std::optional<int> wait_for_turn(const SignalReader& signals) {
    catch_stop_requests();
    mask_stop_requests(SIG_UNBLOCK);
    if (const std::optional<int> status = wait_for_other_jobs()) return status;
    int status = 0;
    if (!early_stop.load())
      status = startup_
                   .bind(Abilities::full,
                         {record_.id(), seconds_allowed(flags_.time_limit), flags_.goes_first, holder_, this})
                   .value_or(kExitOwnError);
    startup_.close_monitor();
    const Binding* binding = startup_.binding();
    const bool is_cancelled =
        binding != nullptr && binding->assignment.lease_result == LeaseResult::cancelled;
    // `cancel` marks the ticket first, and then says who it is.
    if (is_cancelled && !early_stop.load()) sys::poll({}, sys::kSecond);
    mask_stop_requests(SIG_BLOCK);
    std::signal(SIGTERM, SIG_DFL);
    // The other signals that have come meanwhile were not meant for a job that had yet to start.
    StopRequest stop = early_stop;
    while (const Signal signal = signals.next()) stop = stop ? stop : signal.stop;
    if (stop || is_cancelled) return give_up(state_after(stop), kExitOwnError, stop.describe());
    return status != 0 ? std::optional(give_up(JobState::finished, status)) : std::nullopt;
  }

  std::optional<int> wait_for_other_jobs() {
    if (after_.empty()) return {};
    if (const int status = startup_.check_request()) return give_up(JobState::finished, status);
    on_queued();
    loader::release_zero_pages();
    for (const std::string& id : after_) {
      const std::optional<JobRecord> job = await_job(id, [] { return static_cast<bool>(early_stop.load()); });
      if (!job || job->has_succeeded()) continue;
      // What resumes the one then resumes the other.
      const bool is_lost = job->state == JobState::lost;
      return give_up(
          is_lost ? JobState::lost : JobState::skipped, kExitOwnError,
          fmt::format("skipped, because job {} {}", job->id, is_lost ? "is lost" : "did not succeed"));
    }
    return {};
  }

  int give_up(JobState state, int status, const std::string& reason = "") {
    if (!reason.empty()) print_line("the job was " + printable(reason));
    if (submitter_)
      remove_job(record_.id());
    else
      record_.add_end(state, status, reason);
    return status;
  }

  void on_queued() override {
    if (!submitter_) return;
    dup2(record_.output(), STDERR_FILENO);
    sys::write(std::exchange(submitter_, sys::Fd()).get(), record_.id());
  }
  bool is_abandoned() const override { return static_cast<bool>(early_stop.load()); }

  void prepare_job() override {
    setpgid(0, 0);  // or a `kill 0` in the job would reach its supervisor
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(to_supervisor_.get(), stream);
    // Each line is to reach the log as it is printed. The library sees to that for stdio.
    struct stat pipe {};
    fstat(STDOUT_FILENO, &pipe);
    setenv(kLogPipeVariable.data(), std::to_string(pipe.st_ino).c_str(), 1);
    setenv("PYTHONUNBUFFERED", "1", 0);
  }

  void on_start() override {
    to_supervisor_ = sys::Fd();
    record_.add_start(gpus_of(*startup_.binding()));
    on_queued();
  }

  void on_standby() override {
    to_supervisor_ = sys::Fd();
    submitter_ = sys::Fd();
    dup2(record_.output(), STDERR_FILENO);
  }
  void on_takeover() override { record_.add_supervisor(); }

  void on_end(const JobEnd& end) override {
    copy_what_is_left();
    const std::string reason = end.cause == JobEnd::time_up   ? describe_time_limit(flags_.time_limit)
                               : end.cause == JobEnd::stopped ? end.stop.describe()
                                                              : "";
    if (!reason.empty()) print_line("the job was " + printable(reason));
    note_loss(sys::call(SYS_fdatasync, record_.output()));
    record_.add_end(end.cause == JobEnd::time_up   ? JobState::timed_out
                    : end.cause == JobEnd::stopped ? state_after(end.stop)
                                                   : JobState::finished,
                    end.exit_status(), reason);
  }

  bool is_detached() const override { return true; }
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
  const ExecFlags& flags_;
  const int holder_ = find_holder();
  Words after_;
  sys::Fd submitter_;  // until the job has been accepted
  RecordWriter record_;
  sys::Fd from_job_;
  sys::Fd to_supervisor_;
  bool has_lost_output_ = false;
};

// A job whose supervisor and standby were both killed is lost, and may run on all the same.
void check_has_ended(const JobRecord& job, const Settings& settings) {
  if (job.state != JobState::lost || !job.started) return;
  const lease::Directory directory(arena(), settings.lock_dir());
  lease::Ledger ledger(arena(), directory.fd());
  ledger.add_all();
  if (std::ranges::any_of(ledger,
                          [&](const lease::Entry& entry) { return ledger.details_of(entry).job == job.id; }))
    throw Failure(fmt::format(
        "job {0} still has its lease; let it finish, or run 'gpushim cancel --running {0}'", job.id));
}

// A rerun waits for the same jobs, and not for whatever has their names by now.
void take_over_from(const JobRecord& old, JobRecord& job) {
  job.replaces = old.id;
  job.first_submitted = old.first_submitted;
  for (const std::string& id : old.after) {
    if (const std::optional<JobRecord> earlier = read_job(id)) {
      job.after.push_back(latest_run_of(*earlier).id);
    } else if (!old.started) {
      throw Failure(fmt::format("it was to run after job {}, whose record has been removed", printable(id)));
    }
  }
}

JobRecord describe_job(const ExecFlags& flags, const Settings& settings) {
  JobRecord job{.id = "", .name = std::string(settings.text(Setting::name))};
  for (char** word = flags.command; *word != nullptr; ++word) job.command.emplace_back(*word);
  if (flags.time_limit != kForever) job.time_limit = static_cast<double>(flags.time_limit) / sys::kSecond;
  const std::string replaced(current_environment()[kReplacesVariable]);
  unsetenv(kReplacesVariable);
  if (const std::optional<JobRecord> old = replaced.empty() ? std::nullopt : read_job(replaced)) {
    check_has_ended(*old, settings);
    take_over_from(*old, job);
    return job;
  }
  JobFinder finder;
  for (const string_view word : flags.after) {
    for (const JobRecord& earlier : finder.find_current(std::string(word))) job.after.push_back(earlier.id);
  }
  return job;
}

}  // namespace

int run_detached(Startup& startup, const ExecFlags& flags) {
  const Settings settings = valid_settings(observe_self());
  JobRecord job = describe_job(flags, settings);
  const JobRequest request = own_request(flags.arguments);
  job.directory = request.directory;
  outlast_logout("this job", settings);
  auto [reader, writer] = make_pipe();
  const int supervisor = fork_or_fail();
  if (supervisor == 0) {
    setsid();
    retitle(kSupervisorName);
    silence({STDIN_FILENO, STDOUT_FILENO});
    close_descriptors_except([kept = writer.get()](int fd) { return fd <= STDERR_FILENO || fd == kept; });
    reader.release();
    const SignalReader signals;
    _exit(DetachedJob(startup, flags, job, request, std::move(writer)).run(signals));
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
