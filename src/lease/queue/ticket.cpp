#include "lease/queue/ticket.h"

#include <algorithm>

namespace gpushim::lease {
namespace {

// A ticket says what it wants, and since when, by locking bytes, which works on a full file system too.
int64_t wanted_byte(const Uuid& gpu) { return 2 + 2 * key_of(gpu); }
constexpr int64_t kFirstTurnByte = int64_t{1} << 32;

// Only its owner can change a file's mode, and that needs no space either.
constexpr int kCancelledMode = 0744;
constexpr int kObeyedMode = 0700;

}  // namespace

TicketName make_ticket_name(int64_t arrival) {
  TicketName name(kTicketPrefix);
  return (name.hex(arrival, 16) << '.').hex(sys::random_id(), 16);
}

int64_t arrival_of(const TicketName& name) {
  return static_cast<int64_t>(parse_number(head(skip(name, kTicketPrefix.size()), 16), 16).value_or(0) %
                              INT64_MAX);
}

uint64_t id_of(const TicketName& name) {
  return parse_number(skip(name, kTicketPrefix.size() + 17), 16).value_or(0);
}

Span<TicketName> tickets_among(Arena& arena, Span<string_view> names) {
  List<TicketName> tickets(arena);
  for (const string_view name : names) {
    if (has_prefix(name, kTicketPrefix) && name.size() == kTicketPrefix.size() + 33)
      tickets.push(TicketName(name));
  }
  std::ranges::sort(tickets, {}, &TicketName::view);
  return tickets;
}

Span<TicketName> list_tickets(Arena& arena, int directory) {
  return tickets_among(arena, sys::list_names(arena, directory, kTicketPrefix));
}

// A time in the future would never grow old.
bool is_stopped(const struct stat& ticket, int64_t heartbeat) {
  const int64_t age = sys::unix_time() - ticket.st_mtime;
  return std::max(age, -age) > 3 * heartbeat / sys::kSecond;
}

bool is_cancelled(const struct stat& ticket) {
  return (ticket.st_mode & 0777) == kCancelledMode || (ticket.st_mode & 0777) == kObeyedMode;
}

bool wants(int ticket, const Uuid& gpu) { return find_lock(ticket, wanted_byte(gpu), 1).l_type != F_UNLCK; }

// The kernel reports the locks of one holder from the lowest up.
int count_wanted(int ticket) {
  constexpr int kMostGpus = 1024;
  int count = 0;
  for (int64_t next = 2; count < kMostGpus; ++count) {
    const struct flock found = find_lock(ticket, next, kFirstTurnByte - next);
    if (found.l_type == F_UNLCK || found.l_len != 1) break;
    next = found.l_start + 1;
  }
  return count;
}

TurnMark turn_of(int ticket) {
  const struct flock mark = find_lock(ticket, kFirstTurnByte);
  if (mark.l_type == F_UNLCK || mark.l_start < kFirstTurnByte) return {};
  return {mark.l_start - kFirstTurnByte, mark.l_len == 2};
}

// Closing a writable descriptor wakes a waiter that is watching the directory.
long cancel_ticket(int directory, const TicketName& name) {
  const sys::Fd file = sys::open(name.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK, directory);
  struct stat status {};
  if (const long error = file ? sys::call(SYS_fchmod, file.get(), kCancelledMode) : file.get()) return error;
  // A waiter removes its names before its last look at the mode. One that obeys may have removed them since,
  // so it leaves a mark.
  sys::stat(file.get(), status);
  return status.st_nlink > 0 || (status.st_mode & 0777) == kObeyedMode ? 0 : -ENOENT;
}

void Ticket::write_wanted(int file) const {
  for (const Uuid& gpu : pool_)
    set_lock(file, contains(wanted_, gpu) ? F_RDLCK : F_UNLCK, wanted_byte(gpu), 1);
}

// The new mark is set first, so that a reader always finds one.
void Ticket::write_turn(int file) const {
  const int64_t start = kFirstTurnByte + turn_.since;
  const int64_t length = turn_.is_overdue ? 2 : 1;
  set_lock(file, F_RDLCK, start, length);
  set_lock(file, F_UNLCK, kFirstTurnByte - 1, turn_.since + 1);
  set_lock(file, F_UNLCK, start + length);
}

void Ticket::set_wanted(Span<Uuid> wanted) {
  if (std::equal(wanted.begin(), wanted.end(), wanted_.begin(), wanted_.end())) return;
  wanted_.clear();
  wanted_.append(wanted);
  write_wanted(file_.get());
}

void Ticket::set_turn(const TurnMark& turn) {
  if (std::exchange(turn_, turn) != turn) write_turn(file_.get());
}

// A change of locks is no event for inotify, but the closing of a writable descriptor is.
void Ticket::wake_others() const { sys::open(name_.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK, directory_); }

long Ticket::make_file() {
  const int home = is_shown_ ? directory_ : line_;
  long error = -EAGAIN;
  // Another process of this user may sweep the draft in the moment before it is locked.
  for (int attempt = 0; attempt < 10 && (error == -EAGAIN || error == -ENOENT); ++attempt) {
    Draft draft(home, write_details(details_));
    error = draft.error();
    if (error != 0) continue;
    write_wanted(draft.file().get());
    write_turn(draft.file().get());
    error = add_name(home, draft.name(), home, FileName(name_));
    if (error != 0) continue;
    file_ = std::move(draft.file());
    if (is_shown_ && add_name(home, draft.name(), line_, FileName(name_)) != 0) line_ = -1;
  }
  return error;
}

long Ticket::create(int line, const TicketName& name) {
  line_ = line;
  is_shown_ = line < 0;
  name_ = name;
  turn_.since = TurnMark::kNotYet;
  const long error = make_file();
  if (error != 0) name_.clear();
  return error;
}

void Ticket::show() {
  if (std::exchange(is_shown_, true)) return;
  touch();
  add_name(line_, FileName(name_), directory_, FileName(name_));
}

bool Ticket::is_cancelled() const {
  struct stat status {};
  return sys::stat(file_.get(), status) == 0 && lease::is_cancelled(status);
}

long Ticket::touch() const { return sys::call(SYS_utimensat, file_.get(), nullptr, nullptr, 0); }

bool Ticket::is_deleted() const {
  struct stat status {};
  sys::stat(file_.get(), status);
  return status.st_nlink < (is_shown_ && line_ >= 0 ? 2 : 1);
}

long Ticket::restore(int line) {
  // The old file stays locked until the new one stands, because the next waiter may be looking at it.
  remove_names();
  const bool was_cancelled = is_cancelled();
  const sys::Fd old = std::move(file_);
  line_ = line;
  is_shown_ |= line < 0;
  const long error = make_file();
  if (was_cancelled) sys::call(SYS_fchmod, file_.get(), kCancelledMode);
  return error;
}

void Ticket::remove_names() const {
  if (is_shown_) sys::unlink(directory_, name_.c_str());
  sys::unlink(line_, name_.c_str());
}

bool Ticket::leave_and_see_if_cancelled() {
  if (is_cancelled()) return true;
  remove_names();
  return is_cancelled();
}

void Ticket::withdraw() {
  if (!file_) return;
  struct stat status {};
  sys::stat(file_.get(), status);
  if (lease::is_cancelled(status)) sys::call(SYS_fchmod, file_.get(), kObeyedMode);
  if (status.st_nlink > 0) remove_names();
  set_lock(file_.get(), F_UNLCK);
  file_ = sys::Fd();
}

}  // namespace gpushim::lease
