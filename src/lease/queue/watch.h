// Tells the first waiter of a line when a lease or a ticket may have ended.
#pragma once

#include "lease/files/directory.h"

namespace gpushim::lease {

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

}  // namespace gpushim::lease
