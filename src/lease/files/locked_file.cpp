#include "lease/files/locked_file.h"

#include <sys/file.h>
#include <sys/statfs.h>

#include "node/system/process.h"

namespace gpushim::lease {
namespace {

// glibc 2.17 predates these names.
constexpr int kGetOfdLock = 36;
constexpr int kSetOfdLock = 37;

struct flock range(short type, int64_t start, int64_t length) {
  struct flock lock {};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  lock.l_start = start;
  lock.l_len = length;
  return lock;
}

}  // namespace

long set_lock(int fd, short type, int64_t start, int64_t length) {
  struct flock lock = range(type, start, length);
  return sys::call(SYS_fcntl, fd, kSetOfdLock, &lock);
}

struct flock find_lock(int fd, int64_t start, int64_t length) {
  struct flock lock = range(F_WRLCK, start, length);
  return sys::call(SYS_fcntl, fd, kGetOfdLock, &lock) == 0 ? lock : range(F_UNLCK, 0, 0);
}

bool locks_reach_others(int fd) {
  constexpr long k9p = 0x01021997;
  struct statfs file_system {};
  sys::call(SYS_fstatfs, fd, &file_system);
  return file_system.f_type != k9p;
}

// A mapping holds the open file description.
void pin(int fd) { sys::call(SYS_mmap, 0, 1, PROT_NONE, MAP_SHARED, fd, 0); }

Flock::Flock(int file, int64_t patience) : file_(file) {
  const int64_t deadline = sys::now() + patience;
  for (int64_t pause = 50'000;; pause = std::min(2 * pause, 2 * sys::kMillisecond)) {
    error_ = sys::call(SYS_flock, file, LOCK_EX | LOCK_NB);
    if (error_ != -EWOULDBLOCK || sys::now() >= deadline) break;
    sys::sleep(pause);
  }
}

// Closing would not do: a fork in another thread shares the descriptor.
Flock::~Flock() { sys::call(SYS_flock, file_, LOCK_UN); }

ProbedFile::ProbedFile(int directory, const char* name)
    : directory_(directory),
      name_(name),
      file_(sys::open(name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, directory)) {
  if (file_.get() == -EMFILE || file_.get() == -ENFILE || file_.get() == -ENOMEM) error_ = file_.get();
  if (!file_ || sys::stat(file_.get(), status_) != 0) return;
  // A write lock is a sweeper's.
  alive_ = S_ISREG(status_.st_mode) && (find_lock(fd()).l_type == F_RDLCK || !locks_reach_others(fd()));
}

Details ProbedFile::details(Arena& arena) const {
  auto* buffer = static_cast<char*>(arena.take(kLongestDetails));
  const long length =
      alive_ && buffer != nullptr ? sys::call(SYS_pread64, file_.get(), buffer, kLongestDetails, 0) : 0;
  return parse_details({buffer, static_cast<size_t>(std::max(length, 0L))});
}

uid_t ProbedFile::owner(Arena& arena) const {
  constexpr uid_t kUnmapped = 65534;
  if (status_.st_uid != kUnmapped) return status_.st_uid;
  const Details written = details(arena);
  const bool is_named =
      written.outer_uid >= 0 && written.outer_uid != kUnmapped && written.outer_uid != outer_uid(arena);
  return is_named ? kOutsiderBit | static_cast<uid_t>(written.outer_uid) : kUnmapped;
}

bool ProbedFile::sweep() const {
  if (!is_dead() || !may_remove(status_.st_uid)) return false;
  // The write lock keeps a child of the dead holder from rejoining while the name goes.
  const sys::Fd file = sys::open(name_, O_RDWR | O_NOFOLLOW | O_NONBLOCK, directory_);
  if (set_lock(file.get(), F_WRLCK) != 0) return false;
  const bool is_removed = sys::unlink(directory_, name_) == 0;
  set_lock(file.get(), F_UNLCK);
  return is_removed;
}

Draft::Draft(int directory, string_view content) : directory_(directory), name_(kDraftPrefix) {
  name_.hex(sys::random_id(), 16);
  file_ = locks_reach_others(directory) ? sys::open(name_.c_str(), O_RDWR | O_CREAT | O_EXCL, directory, 0644)
                                        : sys::Fd(-ENOLCK);
  if (!file_) {
    error_ = file_.get();
    name_.clear();
    return;
  }
  error_ = set_lock(file_.get(), F_RDLCK, 0, 1);
  if (error_ == 0) error_ = sys::call(SYS_fchmod, file_.get(), 0644);  // whatever the umask
  sys::write(file_.get(), content);                                    // a full file system only loses this
}

Draft::~Draft() {
  if (!name_.empty()) sys::unlink(directory_, name_.c_str());
}

long add_name(int from_directory, const FileName& existing, int directory, const FileName& name) {
  return sys::call(SYS_linkat, from_directory, existing.c_str(), directory, name.c_str(), 0);
}

}  // namespace gpushim::lease
