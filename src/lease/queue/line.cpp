#include "lease/queue/line.h"

namespace gpushim::lease {
namespace {

// A symlink to the latest ticket, which saves a newcomer from listing the line.
constexpr const char* kLast = "last";

FileName name_of_line(const LeaseRequest& request) {
  Text<160> asked;
  asked << name_of(request.kind) << ' ' << request.gpus << ' ' << request.share << ' ' << request.min_free
        << ' ' << (request.holds.has_any ? request.holds.tag : 0) << ' '
        << (request.details.keeps_numbering ? 1 : 0);
  asked << ' ' << request.memory << ' ' << (request.waits_for_unleased_work ? 1 : 0) << ' '
        << request.stored_details().hold_tag;
  // A job with a shorter limit may be backfilled, and a worker may join its own job, so either may pass
  // others.
  asked << ' ' << request.details.seconds_allowed << ' ' << request.details.process_group << ' '
        << (request.details.goes_first ? 1 : 0);
  uint64_t key = hash_text(asked);
  for (const PoolEntry& entry : request.pool) key = hash_text(entry.gpu->uuid, key);
  return (FileName(kLinePrefix) << sys::uid() << '.').hex(key, 16);
}

FileName signal_of(const TicketName& ticket) { return FileName(ticket) << ".fifo"; }

TicketName read_last(int line) {
  char name[64];
  const long length = sys::call(SYS_readlinkat, line, kLast, name, sizeof name);
  return TicketName({name, static_cast<size_t>(std::max(length, 0L))});
}

void write_last(int line, const TicketName& name) {
  sys::unlink(line, kLast);
  if (!name.empty()) sys::call(SYS_symlinkat, name.c_str(), line, kLast);
}

bool is_in_line(int ticket) {
  struct stat status {};
  if (sys::stat(ticket, status) != 0 || find_lock(ticket).l_type != F_RDLCK) return false;
  const bool is_shown = status.st_nlink > 1;
  return !is_stopped(status, is_shown ? kHeartbeat : kSlowHeartbeat);
}

sys::Fd open_in(int line, const char* name) {
  return sys::open(name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, line);
}

bool sweep_ticket(int line, const TicketName& name) {
  const bool is_removed = ProbedFile(line, name.c_str()).sweep();
  if (is_removed) sys::unlink(line, signal_of(name).c_str());
  return is_removed;
}

uid_t owner_of_directory(const sys::Fd& directory) {
  struct stat status {};
  return sys::stat(directory.get(), status) == 0 ? status.st_uid : kUnknownOwner;
}

void remove_if_empty(int directory, const char* name) {
  sys::call(SYS_unlinkat, directory, name, AT_REMOVEDIR);
}

}  // namespace

sys::Fd open_line(int directory, const char* name) {
  return sys::open(name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, directory);
}

bool has_line(const Directory& directory, const LeaseRequest& request) {
  const sys::Fd line = open_line(directory.fd(), name_of_line(request).c_str());
  return line && owner_of_directory(line) == sys::uid() &&
         is_in_line(open_in(line.get(), read_last(line.get()).c_str()).get());
}

// While its latest waiter lives, a line is left to its waiters, who sweep as they move up.
int sweep_line(int directory, const char* name) {
  const sys::Fd line = open_line(directory, name);
  if (!line || !may_remove(owner_of_directory(line))) return 0;
  if (const TicketName last = read_last(line.get()); ProbedFile(line.get(), last.c_str()).alive()) return 0;
  const Flock flock(line.get());
  sys::Scratch arena;
  int removed = 0;
  TicketName latest;
  for (const TicketName& ticket : list_tickets(arena, line.get())) {
    if (sweep_ticket(line.get(), ticket)) {
      ++removed;
    } else {
      latest = ticket;
    }
  }
  sys::Listing listing(arena, line.get());
  while (const char* other = listing.next()) {
    if (has_prefix(other, kDraftPrefix)) ProbedFile(line.get(), other).sweep();
    if (latest.empty() && has_suffix(other, ".fifo")) sys::unlink(line.get(), other);
  }
  write_last(line.get(), latest);
  remove_if_empty(directory, name);
  return removed;
}

PlaceInLine::PlaceInLine(Arena& arena, const Directory& directory, const LeaseRequest& request)
    : directory_(directory),
      request_(request),
      pool_(uuids_of(arena, request.pool)),
      line_name_(name_of_line(request)),
      ticket_(arena, directory.fd(), pool_, request.stored_details()) {}

PlaceInLine::~PlaceInLine() {
  sys::unlink(line_.get(), signal_of(ticket_.name()).c_str());
  ticket_.withdraw();
  own_signal_ = sys::Fd();
  if (read_last(line_.get()) != ticket_.name()) return;
  const Flock flock(line_.get());
  if (read_last(line_.get()) == ticket_.name()) write_last(line_.get(), ahead_);
  remove_if_empty(directory_.fd(), line_name_.c_str());
}

long PlaceInLine::open_or_make_line() {
  constexpr int kReadableByAll = 0755;
  sys::call(SYS_mkdirat, directory_.fd(), line_name_.c_str(), kReadableByAll);
  line_ = open_line(directory_.fd(), line_name_.c_str());
  if (!line_) return line_.get();
  if (owner_of_directory(line_) != sys::uid()) return -EPERM;
  sys::call(SYS_fchmod, line_.get(), kReadableByAll);  // whatever the umask
  return 0;
}

// A waiter that has had a ticket keeps that name, and so its place.
long PlaceInLine::enter_line() {
  const bool is_new = ticket_.name().empty();
  if (const long error = open_or_make_line()) return error;
  const Flock flock(line_.get());
  const TicketName last = read_last(line_.get());
  // Names must grow along the line even if the clock goes back, or two waiters could follow each other.
  const TicketName name =
      is_new ? make_ticket_name(std::max(sys::now(CLOCK_REALTIME), arrival_of(last) + 1)) : ticket_.name();
  sys::unlink(line_.get(), signal_of(name).c_str());
  long error = sys::call(SYS_mknodat, line_.get(), signal_of(name).c_str(), S_IFIFO | 0600, 0);
  own_signal_ = sys::open(signal_of(name).c_str(), O_RDWR | O_NONBLOCK, line_.get());
  if (error == 0) error = is_new ? ticket_.create(line_.get(), name) : ticket_.restore(line_.get());
  if (error != 0) {
    sys::unlink(line_.get(), signal_of(name).c_str());
    return error;
  }
  if (last.view() < name.view()) write_last(line_.get(), name);
  if (is_new && !follow(last)) follow_latest_before(name);
  return 0;
}

long PlaceInLine::join() {
  long error = -ENOENT;
  // The last waiter to leave removes the directory, perhaps just as this one enters.
  for (int attempt = 0; attempt < 10 && error == -ENOENT; ++attempt) error = enter_line();
  if (error == 0) return 0;
  line_ = sys::Fd();
  own_signal_ = sys::Fd();
  return ticket_.name().empty() ? ticket_.create(-1, make_ticket_name(sys::now(CLOCK_REALTIME)))
                                : ticket_.restore(-1);
}

// The waiter behind sleeps on the deleted FIFO. Closing that wakes it, to restore its own files and to follow
// the new ones, and so the whole line forms again in order.
long PlaceInLine::restore() {
  // The first is woken as the cleaner begins, and new files would only be deleted again.
  if (standing_ == QueuePosition::first) sys::sleep(100 * sys::kMillisecond);
  const sys::Fd old_signal = std::move(own_signal_);
  // With the byte still in it, the next waiter would think that this one had left as the first.
  char byte = 0;
  sys::call(SYS_read, old_signal.get(), &byte, 1);
  const long error = join();
  if (standing_ == QueuePosition::first) sys::call(SYS_write, own_signal_.get(), "1", 1);
  return error;
}

bool PlaceInLine::has_lost_files() const {
  struct stat signal {};
  return ticket_.is_deleted() || (sys::stat(own_signal_.get(), signal) == 0 && signal.st_nlink == 0);
}

// The FIFO is opened first, because it does not report a waiter who left before that.
bool PlaceInLine::follow(const TicketName& name) {
  ahead_signal_ = open_in(line_.get(), signal_of(name).c_str());
  ahead_ticket_ = open_in(line_.get(), name.c_str());
  ahead_ = name;
  if (is_in_line(ahead_ticket_.get())) return true;
  ahead_.clear();
  return false;
}

void PlaceInLine::follow_latest_before(const TicketName& name) {
  sys::Scratch arena;
  const Span<TicketName> tickets = list_tickets(arena, line_.get());
  ahead_.clear();
  for (auto other = tickets.rbegin(); other != tickets.rend(); ++other) {
    if (other->view() >= name.view()) continue;
    if (follow(*other)) return;
    sweep_ticket(line_.get(), *other);
  }
}

// The waiter ahead writes a byte to its FIFO when it becomes the first, and the FIFO hangs up when it leaves.
// If it left as the first, this one is the first now. If it left earlier, this one follows whoever was before
// it.
QueuePosition PlaceInLine::find_standing() {
  while (!ahead_.empty()) {
    pollfd signal{ahead_signal_.get(), POLLIN, 0};
    sys::poll({&signal, 1}, 0);
    const bool ahead_is_first = (signal.revents & POLLIN) != 0;
    if ((signal.revents & POLLHUP) == 0 && is_in_line(ahead_ticket_.get()))
      return ahead_is_first || standing_ == QueuePosition::second ? QueuePosition::second
                                                                  : QueuePosition::behind;
    if (ahead_is_first) break;
    follow_latest_before(ticket_.name());
  }
  ahead_.clear();
  ahead_signal_ = sys::Fd();
  ahead_ticket_ = sys::Fd();
  return QueuePosition::first;
}

long PlaceInLine::advance() {
  if (const long error = has_lost_files() ? restore() : ticket_.touch()) return error;
  const QueuePosition before = std::exchange(standing_, find_standing());
  if (standing_ == QueuePosition::second && request_.minds_memory()) {
    // Only the first asks which GPUs have enough memory. The second copies its answer, or its own ticket
    // would keep the others from jobs that need less.
    sys::Scratch arena;
    List<Uuid> wanted(arena);
    for (const Uuid& gpu : pool_) {
      if (wants(ahead_ticket_.get(), gpu)) wanted.push(gpu);
    }
    ticket_.set_wanted(wanted);
  }
  if (standing_ == before) return 0;
  ticket_.set_turn({sys::now(CLOCK_REALTIME) / 1000});
  ticket_.show();
  // This wakes the next waiter, to become the second.
  if (standing_ == QueuePosition::first) sys::call(SYS_write, own_signal_.get(), "1", 1);
  return 0;
}

}  // namespace gpushim::lease
