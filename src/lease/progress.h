// Says what is being waited for.
#pragma once

#include "lease/attempt.h"

namespace gpushim::lease {

// One line, which is kept current while the process has a terminal and is in its foreground.
class Progress {
 public:
  explicit Progress(const LeaseRequest& request) : request_(request) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // `attempt` is asked only if something is to be printed.
  void show(Arena& arena, Attempt& attempt, int64_t waited);
  // For a waiter that is not the first of its line, and so does not look at the leases.
  void show_behind(int64_t waited);

 private:
  bool is_due();
  void draw(Arena& arena, string_view obstacles, int64_t waited);

  const LeaseRequest& request_;
  int64_t shown_at_ = 0;
  bool is_on_screen_ = false;
};

}  // namespace gpushim::lease
