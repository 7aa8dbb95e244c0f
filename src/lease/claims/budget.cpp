#include "lease/claims/budget.h"

#include <sys/mman.h>

#include "lease/files/locked_file.h"

namespace gpushim::lease {
namespace {

int64_t byte_of(uint64_t slot) { return 2 + static_cast<int64_t>(slot); }

// It is named like a launch's log, so every release removes it once it is dead.
FileName name_of_budget(uint64_t job, const Uuid& gpu) {
  return (FileName(kLogPrefix) << sys::uid() << '.').hex(hash_text(gpu, job), 16);
}

sys::Fd open_budget(string_view path, const FileName& name, int flags) {
  sys::Scratch arena;
  const Directory directory(arena, path);
  return directory.file
             ? sys::open(name.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | flags, directory.fd(), 0600)
             : sys::Fd(directory.fd());
}

}  // namespace

Budget::Budget(string_view directory, uint64_t job, const Uuid& gpu, uint64_t limit)
    : directory_(directory), name_(name_of_budget(job, gpu)), limit_(limit) {
  // A sweeper may remove a dead file between the open and the lock.
  for (int attempt = 0; attempt < 5 && error_ == -EAGAIN; ++attempt) error_ = join();
}

// Locks belong to an open file, so each try for them needs one of its own.
sys::Fd Budget::open_again() const {
  const auto is_it = [&](int fd) {
    struct stat status {};
    return sys::stat(fd, status) == 0 && std::pair(status.st_dev, status.st_ino) == identity_;
  };
  if (is_it(kept_)) {
    if (sys::Fd file = sys::open((Text<32>("/proc/self/fd/") << kept_).c_str(), O_RDWR)) return file;
  }
  sys::Fd named = open_budget(directory_, name_, 0);
  if (!is_it(named.get())) return {};
  return named;
}

long Budget::join() {
  const sys::Fd file = open_budget(directory_, name_, O_CREAT);
  struct stat status {};
  if (const long error = file ? set_lock(file.get(), F_RDLCK, 0, 1) : file.get()) return error;
  sys::stat(file.get(), status);
  if (status.st_nlink == 0) return -EAGAIN;
  if (!S_ISREG(status.st_mode) || status.st_uid != sys::uid()) return -EPERM;
  // On a full file system, writing to a page that has no space yet would end the process.
  if (const long error = sys::call(SYS_fallocate, file.get(), 0, 0, sizeof(Shared))) return error;
  uint64_t slot = 0;
  while (slot < kSlots && set_lock(file.get(), F_WRLCK, byte_of(slot), 1) != 0) ++slot;
  if (slot == kSlots) return -EUSERS;

  // Only a mapping that no fork inherits keeps the locks, so they end with this process and its memory. The
  // counts are mapped through another open file, which has no locks.
  identity_ = {status.st_dev, status.st_ino};
  sys::Fd unlocked = open_again();
  if (!unlocked) return -EAGAIN;
  const long counts =
      sys::call(SYS_mmap, 0, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, unlocked.get(), 0);
  if (counts < 0) return counts;
  sys::call(SYS_madvise, sys::call(SYS_mmap, 0, 1, PROT_NONE, MAP_SHARED, file.get(), 0), 1, MADV_DONTFORK);
  kept_ = unlocked.release();
  shared_ = reinterpret_cast<Shared*>(counts);  // NOLINT(performance-no-int-to-ptr)
  own_ = &shared_->slots[slot];
  *own_ = 0;
  for (uint64_t seen = shared_->slots_used;
       seen <= slot && !shared_->slots_used.compare_exchange_weak(seen, slot + 1);)
    continue;
  return 0;
}

uint64_t Budget::used() const {
  if (shared_ == nullptr) return *own_;
  uint64_t sum = 0;
  for (uint64_t slot = std::min<uint64_t>(shared_->slots_used, kSlots); slot-- > 0;)
    sum += shared_->slots[slot];
  return sum;
}

void Budget::reclaim() {
  if (shared_ == nullptr) return;
  const sys::Fd file = open_again();
  if (!file) return;
  for (uint64_t slot = 0; slot < kSlots; ++slot) {
    if (shared_->slots[slot] != 0 && set_lock(file.get(), F_WRLCK, byte_of(slot), 1) == 0)
      shared_->slots[slot] = 0;
  }
  set_lock(file.get(), F_UNLCK);
}

// It adds first and sums afterwards, so two processes can never both take the last bytes. Both may fail
// instead, which is why it tries again.
bool Budget::take(uint64_t bytes) {
  for (int attempt = 0; attempt < 3 && bytes <= limit_; ++attempt) {
    if (attempt > 0 && left() < bytes) return false;
    *own_ += bytes;
    if (used() <= limit_) return true;
    *own_ -= bytes;
  }
  return false;
}

bool Budget::is_exceeded() {
  if (used() > limit_) reclaim();
  return used() > limit_;
}

uint64_t Budget::used_by_job(string_view directory, uint64_t job, const Uuid& gpu) {
  sys::Scratch arena;
  const sys::Fd file = open_budget(directory, name_of_budget(job, gpu), 0);
  const auto* counts = static_cast<const Shared*>(arena.take(sizeof(Shared)));
  if (counts == nullptr || sys::call(SYS_pread64, file.get(), counts, sizeof(Shared), 0) != sizeof(Shared))
    return 0;
  uint64_t sum = 0;
  for (uint64_t slot = 0; slot < kSlots; ++slot) {
    if (counts->slots[slot] != 0 && find_lock(file.get(), byte_of(slot), 1).l_type != F_UNLCK)
      sum += counts->slots[slot];
  }
  return sum;
}

uint64_t Budget::left() {
  reclaim();
  return limit_ - std::min(limit_, used());
}

}  // namespace gpushim::lease
