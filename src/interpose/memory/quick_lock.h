// The library's own Lock costs a system call, which is too much for an allocation.
#pragma once

#include <atomic>

#include "base/sys.h"
#include "interpose/host/memory_limit.h"

namespace gpushim {

class QuickLock {
 public:
  explicit QuickLock(std::atomic<bool>& is_held) : is_held_(is_held) {
    // A fork copies the lock without its owner.
    while (is_held_.exchange(true, std::memory_order_acquire) && !memory_limit::is_in_fork())
      sys::sleep(1000);
  }
  QuickLock(const QuickLock&) = delete;
  QuickLock& operator=(const QuickLock&) = delete;
  ~QuickLock() { is_held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool>& is_held_;
};

}  // namespace gpushim
