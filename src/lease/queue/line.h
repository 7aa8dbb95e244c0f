// A line: the waiters of one user who ask for the same thing, in order of arrival.
//
// None of them can be served before the one ahead of it, so only the first looks at the leases, and only the
// first two show their tickets to other users. The rest are kept in a directory of the line's own, and each
// sleeps on a FIFO that the one ahead of it holds open. That way neither a waiter's cost nor a lease's grows
// with the length of the queue.
#pragma once

#include "lease/files/directory.h"
#include "lease/queue/ticket.h"

namespace gpushim::lease {

// Whether this request would have to wait behind others of its line.
bool has_line(const Directory& directory, const LeaseRequest& request);
// Removes what dead waiters have left in the line with this name. Returns how many tickets that was.
int sweep_line(int directory, const char* name);
// For a directory that may be anyone's.
sys::Fd open_line(int directory, const char* name);

// A waiter's place in its line, which is one user's waiters who ask for the same thing.
enum class QueuePosition { behind, second, first };

class PlaceInLine {
 public:
  PlaceInLine(Arena& arena, const Directory& directory, const LeaseRequest& request);
  PlaceInLine(const PlaceInLine&) = delete;
  PlaceInLine& operator=(const PlaceInLine&) = delete;
  ~PlaceInLine();

  // Both return 0 or -errno. Where no line can be kept, the waiter is the first of one of its own.
  long join();
  // Refreshes the ticket, and moves up past those who have left or are stopped.
  long advance();

  QueuePosition standing() const { return standing_; }
  Ticket& ticket() { return ticket_; }
  // Ready when it is time to advance. The first of a line has none.
  pollfd signal_from_ahead() const {
    return {ahead_signal_.get(), standing_ == QueuePosition::behind ? short{POLLIN} : short{0}, 0};
  }

 private:
  long open_or_make_line();
  long enter_line();
  bool has_lost_files() const;
  long restore();
  bool follow(const TicketName& name);
  void follow_latest_before(const TicketName& name);
  QueuePosition find_standing();

  const Directory& directory_;
  const LeaseRequest& request_;
  Span<Uuid> pool_;
  FileName line_name_;
  sys::Fd line_;
  Ticket ticket_;
  sys::Fd own_signal_;  // gets a byte once this waiter is the first, and is closed when it leaves
  QueuePosition standing_ = QueuePosition::behind;
  TicketName ahead_;
  sys::Fd ahead_ticket_;
  sys::Fd ahead_signal_;
};

}  // namespace gpushim::lease
