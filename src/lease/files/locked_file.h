// Files that are alive for as long as someone holds a shared open file description lock on them.
#pragma once

#include "base/sys.h"
#include "lease/files/format.h"

namespace gpushim::lease {

// A length of 0 reaches to the end. Returns 0 or -errno.
long set_lock(int fd, short type, int64_t start = 0, int64_t length = 0);
// A lock of another open file description on that range; its l_type is F_UNLCK when there is none.
struct flock find_lock(int fd, int64_t start = 0, int64_t length = 0);

// False for a file on 9P, through which gVisor and virtual machines see a directory of their host. Locks stay
// on the side that took them there, so a file without a lock may well be alive.
bool locks_reach_others(int fd);

// Keeps a file open, and so locked, until exec or exit, even if the program closes every descriptor.
void pin(int fd);

// Makes processes take turns at a directory or a file. A holder may be stopped, so the wait is limited, and
// by default brief: where turns only save retries, the work goes on without one.
class Flock {
 public:
  explicit Flock(int file, int64_t patience = 20 * sys::kMillisecond);
  Flock(const Flock&) = delete;
  Flock& operator=(const Flock&) = delete;
  ~Flock();

  // 0 if it is held.
  long error() const { return error_; }

 private:
  int file_;
  long error_;
};

// In a user namespace, the files of all users outside it have one uid. Their details tell them apart, and
// this bit keeps the uids from there apart from those of the namespace.
constexpr uid_t kOutsiderBit = 1U << 31;
constexpr uid_t kUnknownOwner = static_cast<uid_t>(-1);
constexpr bool is_outsider(uid_t owner) { return owner != kUnknownOwner && (owner & kOutsiderBit) != 0; }
constexpr uid_t plain_uid(uid_t owner) { return is_outsider(owner) ? owner & ~kOutsiderBit : owner; }

// A look at a file that anyone may have put there: it follows no link and blocks on no FIFO. `name` must
// outlive it.
class ProbedFile {
 public:
  ProbedFile(int directory, const char* name);

  // An error that leaves the answer open. Junk and missing files are simply not alive.
  long error() const { return error_; }
  bool alive() const { return alive_; }
  bool is_dead() const { return !alive_ && S_ISREG(status_.st_mode); }
  int fd() const { return file_.get(); }
  const struct stat& status() const { return status_; }
  Details details(Arena& arena) const;
  uid_t owner(Arena& arena) const;
  // Removes the file if it is dead and this user's, or for root anyone's. Returns whether it did.
  bool sweep() const;

 private:
  int directory_;
  const char* name_;
  sys::Fd file_;
  struct stat status_ {};
  long error_ = 0;
  bool alive_ = false;
};

// A file that is locked before it gets a name that others read: the other way round, it would pass for
// dead in between.
class Draft {
 public:
  Draft(int directory, string_view content);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  long error() const { return error_; }
  const FileName& name() const { return name_; }
  sys::Fd& file() { return file_; }

 private:
  int directory_;
  FileName name_;
  sys::Fd file_;
  long error_ = 0;
};

long add_name(int from_directory, const FileName& existing, int directory, const FileName& name);
inline bool may_remove(uid_t owner) { return owner == sys::uid() || sys::uid() == 0; }

}  // namespace gpushim::lease
