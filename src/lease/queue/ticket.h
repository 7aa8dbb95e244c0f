// A waiter's ticket: a locked file, named by the time of its arrival.
#pragma once

#include "lease/files/locked_file.h"
#include "lease/rules/turns.h"

namespace gpushim::lease {

// A waiter touches its ticket regularly, and is passed over once it has missed three beats: it has been
// stopped. A pid could not tell that across containers.
constexpr int64_t kHeartbeat = sys::kSecond;
// For one that only its own line can see. There may be thousands of those.
constexpr int64_t kSlowHeartbeat = 4 * sys::kSecond;

using TicketName = Text<64>;
TicketName make_ticket_name(int64_t arrival);
// Unix time, in nanoseconds.
int64_t arrival_of(const TicketName& name);
uint64_t id_of(const TicketName& name);
// In order of arrival. Some may be dead.
Span<TicketName> list_tickets(Arena& arena, int directory);
Span<TicketName> tickets_among(Arena& arena, Span<string_view> names);

// What others can read of a ticket.
bool is_stopped(const struct stat& ticket, int64_t heartbeat);
bool is_cancelled(const struct stat& ticket);
bool wants(int ticket, const Uuid& gpu);
int count_wanted(int ticket);
TurnMark turn_of(int ticket);
// Tells its waiter to give up. Returns 0 or -errno, which is -ENOENT if the waiter may have started.
long cancel_ticket(int directory, const TicketName& name);

// This process's own. It is in its line's directory, and once it is shown also in the lease directory.
class Ticket {
 public:
  Ticket(Arena& arena, int directory, Span<Uuid> pool, const Details& details)
      : directory_(directory), pool_(pool), details_(details), wanted_(arena, pool) {}
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket() { withdraw(); }

  // These return 0 or -errno. `line` is negative if there is none, and stays the caller's.
  long create(int line, const TicketName& name);
  long touch() const;
  // Whether it has lost a name, as it does to a cleaner.
  bool is_deleted() const;
  // Makes it anew, as it was. `line` is as for create().
  long restore(int line);
  void show();
  void withdraw();
  bool leave_and_see_if_cancelled();
  bool is_cancelled() const;

  // The part of the pool that would do.
  void set_wanted(Span<Uuid> wanted);
  void set_turn(const TurnMark& turn);
  // Makes the waiters who watch the lease directory look again.
  void wake_others() const;
  const TurnMark& turn() const { return turn_; }
  const TicketName& name() const { return name_; }

 private:
  long make_file();
  void remove_names() const;
  void write_wanted(int file) const;
  void write_turn(int file) const;

  int directory_;
  int line_ = -1;
  bool is_shown_ = false;
  Span<Uuid> pool_;
  Details details_;
  List<Uuid> wanted_;
  TurnMark turn_;
  TicketName name_;
  sys::Fd file_;
};

}  // namespace gpushim::lease
