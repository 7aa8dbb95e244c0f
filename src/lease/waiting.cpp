// Queues for a lease.
#include "lease/taking.h"

#include <algorithm>

#include <sys/inotify.h>

#include "base/loader.h"
#include "lease/claims/holds.h"
#include "lease/files/directory.h"
#include "lease/progress.h"
#include "lease/queue/interruption.h"
#include "lease/queue/line.h"

namespace gpushim::lease {
namespace {

// Tells the first waiter of a line when a lease or a ticket may have ended.
// Closing it takes the kernel several milliseconds, so a waiter makes one only once it has waited for a
// while.
class Watch {
 public:
  explicit Watch(const Directory& directory);

  // Readable after a change. It is negative when the user has run out of inotify instances.
  int fd() const { return events_.get(); }
  // Returns whether any of the changes concerns leases.
  bool read_changes() const;

 private:
  sys::Fd events_;
};

Watch::Watch(const Directory& directory)
    : events_(sys::above_standard_streams(sys::Fd(sys::call(SYS_inotify_init1, IN_CLOEXEC | IN_NONBLOCK)))) {
  sys::Scratch arena;
  // Holders have their files open for writing, and those who only look do not.
  if (sys::call(SYS_inotify_add_watch, events_.get(), arena.concat(directory.path).data(),
                IN_CLOSE_WRITE | IN_DELETE | IN_MOVED_FROM) < 0)
    events_ = sys::Fd();
}

bool Watch::read_changes() const {
  alignas(inotify_event) char buffer[1024];
  bool is_relevant = false;
  const long length = sys::call(SYS_read, events_.get(), buffer, sizeof buffer);
  for (long offset = 0; offset < length;) {
    const auto* event = reinterpret_cast<const inotify_event*>(buffer + offset);
    is_relevant |=
        event->len == 0 || has_prefix(event->name, kPrefix) || has_prefix(event->name, kLegacyPrefix);
    offset += static_cast<long>(sizeof(inotify_event) + event->len);
  }
  return is_relevant;
}

// inotify reports a holder's death a moment before its locks are gone, so a change is followed by several
// looks, at growing intervals. So is becoming the first of a line, because in a sweep of short jobs the next
// GPU is free sooner than a Watch could be made and closed.
constexpr int64_t kFirstPause = 50'000;
constexpr int64_t kLastPause = 20 * sys::kMillisecond;
// Nothing reports the end of work without a lease, and a job that has just ended looks like such work until
// the driver has freed its memory.
constexpr int64_t kLastPauseForWork = kHeartbeat / 2;
// For when the user has run out of inotify instances.
constexpr int64_t kBlindPause = 100 * sys::kMillisecond;

// One waiter, from joining its line until it has a lease or gives up. Each time that it wakes, it moves up
// past those who have left, and takes the step that its position calls for. The
// first of a line is woken by changes in the lease directory, and the others by the waiter ahead of them. All
// also wake at each heartbeat, to show that they have not been stopped.
class Wait {
 public:
  Wait(Arena& arena, const Directory& directory, const LeaseRequest& request,
       const Interruption& interruption)
      : arena_(arena),
        directory_(directory),
        request_(request),
        interruption_(interruption),
        progress_(request),
        place_(arena, directory, request) {}

  Grant run(Lease& lease) {
    if (const long error = place_.join()) return cannot_store(arena_, directory_, error);
    if (request_.listener != nullptr) request_.listener->on_queued();
    loader::release_zero_pages();
    for (;;) {
      std::optional<Grant> end = move_up();
      if (!end) end = take_step(lease);
      if (!end) continue;
      if (end->result == LeaseResult::cannot_store && directory_.is_removed() && !is_out_of_time()) {
        await_directory();
        continue;
      }
      // Whoever cancels a ticket that still has its name is sure to be obeyed.
      if (!end->has_gpus() || !place_.ticket().leave_and_see_if_cancelled()) return *end;
      lease.withdraw();
      return give_up(LeaseResult::cancelled);
    }
  }

 private:
  int64_t waited() const { return sys::now() - start_; }
  bool is_out_of_time() const { return waited() >= request_.wait; }

  Grant give_up(LeaseResult why) {
    Attempt attempt(arena_, directory_, request_);
    return conclude(arena_, directory_, request_, attempt, why);
  }

  // Whoever has removed the directory may be about to make it again, with the right owner.
  void await_directory() {
    constexpr int64_t kPatience = 2 * sys::kSecond;
    watch_.reset();
    for (const int64_t since = sys::now(); !directory_.open_again(sys::now() - since > kPatience);) {
      if (interruption_.has_come() || is_out_of_time()) return;
      sleep(kBlindPause, {-1, 0, 0});
    }
  }

  // A hold can end, and one whose file a cleaner had deleted comes back within a heartbeat. The first of a
  // line keeps looking, and the others look once.
  bool have_holds_changed() {
    const bool is_first = place_.standing() == QueuePosition::first;
    if (!request_.follows_holds || waited() < next_look_at_holds_ || (has_looked_at_holds_ && !is_first))
      return false;
    next_look_at_holds_ = waited() + kHeartbeat;
    has_looked_at_holds_ = true;
    sys::Scratch round;
    const int pid = request_.holds.holder != 0 ? request_.holds.holder : sys::pid();
    return !std::ranges::equal(find_held_positions(round, directory_, request_.pool, pid),
                               request_.holds.positions);
  }

  // This and the next two return nothing while the wait goes on.
  std::optional<Grant> move_up() {
    if (interruption_.has_come()) return give_up(LeaseResult::interrupted);
    if (request_.listener != nullptr && request_.listener->is_abandoned())
      return give_up(LeaseResult::holder_ended);
    if (place_.ticket().is_cancelled()) return give_up(LeaseResult::cancelled);
    if (have_holds_changed()) return Grant{.result = LeaseResult::holds_changed, .waited = waited()};
    const bool was_first = place_.standing() == QueuePosition::first;
    if (const long error = place_.advance()) return cannot_store(arena_, directory_, error);
    if (place_.standing() == QueuePosition::first && !was_first) first_since_ = sys::now(CLOCK_REALTIME);
    return {};
  }

  // Only the first of a line looks at the leases, once more even if its time is up. Thousands may be waiting
  // behind it, so they do no more than they must.
  std::optional<Grant> take_step(Lease& lease) {
    if (place_.standing() == QueuePosition::first) return try_to_lease(lease);
    if (is_out_of_time()) return give_up(LeaseResult::timed_out);
    if (!has_announced_) {
      sys::Scratch round;
      Attempt attempt(round, directory_, request_);
      announce(round, attempt);
      return {};
    }
    progress_.show_behind(waited());
    sleep(place_.standing() == QueuePosition::second ? kHeartbeat : kSlowHeartbeat,
          place_.signal_from_ahead());
    return {};
  }

  std::optional<Grant> try_to_lease(Lease& lease) {
    if (const auto grant = take_from_holds(arena_, directory_, request_, place_.ticket().name(), &lease))
      return grant;
    sys::Scratch round;  // a wait may last for days
    Attempt attempt(round, directory_, request_, place_.ticket().name());
    LeaseResult result = attempt.or_share(attempt.take(lease), &lease);
    if (result == LeaseResult::busy && is_out_of_time()) result = LeaseResult::timed_out;
    if (result != LeaseResult::busy) return conclude(arena_, directory_, request_, attempt, result);
    update_ticket(round, attempt);
    announce(round, attempt);
    const bool sees_work = std::ranges::any_of(attempt.gpus(), &Availability::has_unleased_work);
    sleep_as_first(sees_work ? kLastPauseForWork : kLastPause);
    return {};
  }

  void announce(Arena& round, Attempt& attempt) {
    progress_.show(round, attempt, waited());
    has_announced_ = true;
  }

  void update_ticket(Arena& round, const Attempt& attempt) {
    Ticket& ticket = place_.ticket();
    List<Uuid> wanted(round);
    for (int position = 0; position < count_of(request_.pool); ++position) {
      if (attempt.gpus()[position].is_worth_waiting_for(request_))
        wanted.push(request_.pool[position].gpu->uuid);
    }
    ticket.set_wanted(wanted);

    const Ledger& ledger = attempt.ledger();
    const auto has_passed = [&](const Entry& entry) {
      return entry.owner != sys::uid() && entry.since > first_since_;
    };
    const TurnMark turn = next_turn(ticket.turn(), request_.gpus,
                                    {.was_passed = std::any_of(ledger.begin(), ledger.end(), has_passed),
                                     .user_holds_any = ledger.held_by(sys::uid()) > 0,
                                     .now = sys::now(CLOCK_REALTIME) / 1000});
    if (turn == ticket.turn()) return;
    ticket.set_turn(turn);
    ticket.wake_others();  // the order has changed, so a GPU may be standing idle for the wrong waiter
  }

  // Returns whether `source` is ready. It may return early.
  bool sleep(int64_t nanoseconds, pollfd source) {
    pollfd sources[] = {source,
                        {interruption_.fd(), POLLIN, 0},
                        {request_.listener != nullptr ? request_.listener->fd() : -1, POLLIN, 0}};
    const int64_t deadline = sys::now() + std::min(nanoseconds, request_.wait - waited());
    while (sys::poll(sources, deadline - sys::now()) == -EINTR && !interruption_.has_come()) continue;
    return sources[0].revents != 0;
  }

  void sleep_as_first(int64_t last_pause) {
    if (!watch_ && pause_ > kLastPause) {
      watch_.emplace(directory_);
      return;  // to look once more, for what ended before the watch began
    }
    const int events = watch_ ? watch_->fd() : -1;
    const int64_t deadline = sys::now() + (pause_ <= last_pause ? pause_
                                           : events >= 0        ? kHeartbeat
                                                                : kBlindPause);
    if (pause_ <= last_pause) pause_ *= 2;
    // Other programs keep files in the directory too.
    while (sleep(deadline - sys::now(), {events, POLLIN, 0})) {
      if (watch_ && watch_->read_changes()) pause_ = kFirstPause;
      if (pause_ == kFirstPause || sys::now() >= deadline) return;
    }
  }

  Arena& arena_;
  const Directory& directory_;
  const LeaseRequest& request_;
  const Interruption& interruption_;
  const int64_t start_ = sys::now();
  int64_t first_since_ = 0;  // Unix time
  int64_t pause_ = kFirstPause;
  bool has_announced_ = false;
  int64_t next_look_at_holds_ = 2 * kHeartbeat;
  bool has_looked_at_holds_ = false;
  // The place is given up first, so that the next waiter need not wait for the watch to close.
  std::optional<Watch> watch_;
  Progress progress_;
  PlaceInLine place_;
};

}  // namespace

Grant take_or_wait(Arena& arena, const Directory& directory, const LeaseRequest& request, Lease& lease) {
  const Interruption interruption;
  if (!has_line(directory, request)) {
    if (const std::optional<Grant> grant = take_from_holds(arena, directory, request, {}, &lease))
      return *grant;
    Attempt attempt(arena, directory, request);
    const LeaseResult result = attempt.or_share(attempt.take(lease), &lease);
    if (result != LeaseResult::busy) return conclude(arena, directory, request, attempt, result);
  }
  return Wait(arena, directory, request, interruption).run(lease);
}

}  // namespace gpushim::lease
