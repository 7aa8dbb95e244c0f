#include "commands/leases/keeper.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/catalogue.h"
#include "base/print.h"
#include "bind/directory_leases.h"
#include "commands/common/background.h"
#include "commands/common/logout.h"
#include "commands/common/output.h"
#include "commands/common/people.h"
#include "commands/leases/releasing.h"
#include "exec/stop_signals.h"
#include "lease/claims/holds.h"
#include "lease/taking.h"
#include "model/quantities.h"
#include "node/system/process.h"

namespace gpushim::cli {
namespace {

using lease::Kind;

[[noreturn]] void run_keeper(lease::Lease& lease, const lease::Details& details,
                             const HoldDuration& hold_duration, const FollowedProcess& holder) {
  leave_session(kKeeperName);
  sys::call(SYS_chdir, "/");
  close_descriptors_except([&](int fd) { return fd == holder.fd() || lease.uses(fd); });
  const int64_t start = sys::now(CLOCK_BOOTTIME);
  do {
    const int64_t left = hold_duration.duration.value_or(kForever) - (sys::now(CLOCK_BOOTTIME) - start);
    if (left <= 0) break;
    if (hold_duration.duration) {
      sys::sleep(std::min(left, sys::kSecond));
    } else if (!holder.outlives(sys::kSecond)) {
      break;
    }
  } while (lease.tend(details));
  lease.withdraw();
  _exit(0);
}

void leave_to_keeper(lease::Lease& lease, const lease::Details& details, const HoldDuration& hold_duration,
                     const FollowedProcess& holder) {
  // The keeper must outlast a logout, even one that comes before it has run its first line.
  const auto on_hangup = std::signal(SIGHUP, SIG_IGN);
  const pid_t keeper = fork();
  if (keeper < 0) throw Failure(fmt::format("cannot start the lease's keeper: {}", std::strerror(errno)));
  if (keeper == 0) run_keeper(lease, details, hold_duration, holder);
  lease.leave_to_child();
  setpgid(keeper, keeper);
  std::signal(SIGHUP, on_hangup);
}

}  // namespace

// It leases for the hold_duration, and leaves the lease in the Hold.
class Hold::KeepersLeases final : public PreviewedLeases, private WaitListener {
 public:
  explicit KeepersLeases(Hold& hold) : PreviewedLeases(hold.node_), hold_(hold) {}

  Holds find_holds(Arena& arena, const Facts& facts) override {
    const int pid = hold_.tenure_.pid;
    return lease::find_holds(arena, {arena, facts.settings.lock_dir()}, facts.pool.entries,
                             pid != 0 ? pid : getpid());
  }

  Grant take(Arena& arena, const Facts& facts, const LeaseRequest& asked) override {
    const HoldDuration& hold_duration = hold_.tenure_;
    LeaseRequest request = complete(arena, facts, asked);
    request.kind = hold_duration.duration ? Kind::reservation : Kind::hold;
    if (!hold_duration.duration) request.listener = this;
    request.details.pid = hold_duration.pid;
    request.details.keeps_numbering = hold_duration.keeps_numbering;
    request.details.started = process_status(hold_duration.pid).start_time;
    request.details.words = 0;
    request.details.command = lease::public_name_of(arena.concat(command_of(hold_duration.pid)));
    if (hold_duration.duration && *hold_duration.duration != kForever)
      request.details.until = sys::unix_time() + *hold_duration.duration / sys::kSecond;
    hold_.details_ = request.stored_details();
    catch_stop_signals();
    const Grant grant = lease::take(arena, {arena, facts.settings.lock_dir()}, request, hold_.lease_);
    obey_stop_signals();
    return grant;
  }

 private:
  bool is_abandoned() const override { return !hold_.holder_.outlives(0); }
  int fd() const override { return hold_.holder_.fd(); }

  Hold& hold_;
};

Hold::Hold(Purpose purpose, const HoldDuration& hold_duration)
    : tenure_(hold_duration), holder_(hold_duration.pid) {
  const Context context = context_for(purpose);
  if (!hold_duration.duration && hold_duration.pid == 0)
    throw Failure("the script to hold a GPU for has ended; name a running process with --pid");
  if (!hold_duration.duration && !holder_.outlives(0)) {
    throw Failure(fmt::format("there is no process {} to hold a GPU for; name a running one with --pid",
                              hold_duration.pid));
  }
  KeepersLeases leases(*this);
  binding_ = work_out(context, node_, leases);
  require_pool(binding_.facts);
  const Assignment& assignment = binding_.assignment;
  if (!assignment.is_assigned()) throw Failure(assignment.error.line(arena()), exit_status_of(assignment));
}

void Hold::start_keeper() {
  node_.close();
  if (tenure_.duration) outlast_logout("this reservation", facts().settings);
  leave_to_keeper(lease_, details_, tenure_, holder_);
  if (facts().settings.logs(LogLevel::warn))
    std::ranges::for_each(binding_.effects.warnings, print_diagnostic);
}

// The old claim ends only once the new one stands and has its keeper, so a failure leaves it as it was.
void extend_reservation(OwnPool& own, const lease::Entry& reservation, const lease::Details& details,
                        int64_t nanoseconds) {
  lease::Details longer = details;
  HoldDuration hold_duration{.duration = kForever};
  longer.until = nanoseconds == kForever ? 0 : details.until + nanoseconds / sys::kSecond;
  if (longer.until > 0 && longer.until - sys::unix_time() < kForever / sys::kSecond)
    hold_duration.duration = (longer.until - sys::unix_time()) * sys::kSecond;
  const lease::Claim& old = reservation.claim;
  lease::Lease lease(arena());
  long error = -EAGAIN;
  for (int attempt = 0; attempt < 10 && error == -EAGAIN; ++attempt) {
    lease.withdraw();
    error = lease.publish(own.directory.fd(), {old.kind, sys::random_id(), old.share, {}}, {&old.uuid, 1},
                          longer);
  }
  if (error != 0) fail(own.directory.describe_failure(arena(), error));
  lease::Claim added = lease.claim();
  added.uuid = old.uuid;
  // Without its details, the new one could never be extended in turn.
  if (lease::ProbedFile(own.directory.fd(), file_name(added).c_str()).details(arena()).gpus == 0)
    fail(own.directory.describe_failure(arena(), -ENOSPC));
  own.node.close();
  outlast_logout("this reservation", own.facts.settings);
  leave_to_keeper(lease, longer, hold_duration, FollowedProcess(0));
  error = mark_released(own.directory, old);
  if (error == 0) return;
  mark_released(own.directory, added);
  if (error != -ENOENT) fail(own.directory.describe_failure(arena(), error));
  throw Failure("the reservation has just ended; make a new one with 'gpushim acquire --for'", kExitProblem);
}

}  // namespace gpushim::cli
