// What keeps the library's state safe across threads, forks and nested calls.
#pragma once

#include <atomic>

#include "base/sys.h"

namespace gpushim::session {

// The library's one lock. It holds its owner's pid, so that a fork, which copies the lock but not its owner,
// can tell and take it. Whoever holds it keeps out of the dynamic loader: cuInit is called from constructors,
// under the loader's own lock.
class Lock {
 public:
  Lock() {
    const int pid = sys::pid();
    for (int64_t pause = 20'000; owner_.exchange(pid, std::memory_order_acquire) == pid;) {
      sys::sleep(pause);
      if (pause < 20 * sys::kMillisecond) pause *= 2;
    }
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { owner_.store(0, std::memory_order_release); }

 private:
  static inline std::atomic<int> owner_;
};

// True if this thread is inside a hook already. Drivers, NVML and other interposers call the hooks from
// there.
class Reentry {
 public:
  Reentry() : nested_(std::exchange(inside_, true)) {}
  Reentry(const Reentry&) = delete;
  Reentry& operator=(const Reentry&) = delete;
  ~Reentry() { inside_ = nested_; }
  explicit operator bool() const { return nested_; }

 private:
  static inline thread_local bool inside_ __attribute__((tls_model("initial-exec"))) = false;
  bool nested_;
};

}  // namespace gpushim::session
