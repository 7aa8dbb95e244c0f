// The memory that one job may use on one GPU, shared by all its processes.
//
// It is a small file that they all map. Each process counts what it has in a slot of its own, and locks that
// slot for as long as it lives, so the others can take a dead process's part back.
#pragma once

#include <atomic>

#include "lease/files/directory.h"

namespace gpushim::lease {

// Any thread may call it. It lasts as long as the process.
class Budget {
 public:
  // `directory` must outlive it. If the file cannot be had, the budget is this process's alone.
  Budget(string_view directory, uint64_t job, const Uuid& gpu, uint64_t limit);

  // The negated errno that made it private, or 0.
  long error() const { return error_; }
  // All or nothing. It makes no system call while there is room.
  bool take(uint64_t bytes);
  void take_anyway(uint64_t bytes) { *own_ += bytes; }
  void give_back(uint64_t bytes) { *own_ -= bytes; }
  uint64_t left();
  bool is_exceeded();

  // What the job's live processes have, for a process that does not join them.
  static uint64_t used_by_job(string_view directory, uint64_t job, const Uuid& gpu);

 private:
  static constexpr uint64_t kSlots = 1023;
  struct Shared {
    std::atomic<uint64_t> slots_used;
    std::atomic<uint64_t> slots[kSlots];
  };

  sys::Fd open_again() const;
  long join();
  uint64_t used() const;
  void reclaim();

  string_view directory_;
  FileName name_;
  uint64_t limit_;
  std::pair<dev_t, ino_t> identity_;
  int kept_ = -1;  // the file, in case a cleaner takes its name; the host may have closed this
  Shared* shared_ = nullptr;
  std::atomic<uint64_t> private_slot_ = 0;
  std::atomic<uint64_t>* own_ = &private_slot_;
  long error_ = -EAGAIN;
};

}  // namespace gpushim::lease
