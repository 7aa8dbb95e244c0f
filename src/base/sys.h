// System calls. Every function returns its result, or -errno on failure, and leaves errno alone.
// They go through syscall(2), so that a thread is never cancelled in one and an old glibc lacks none.
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cerrno>
#include <csignal>
#include <ctime>
#include <span>
#include <utility>

#include "base/arena.h"

namespace gpushim::sys {

long trap(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0, long f = 0);

template <typename... Arguments>
long call(long number, Arguments... arguments) {
  return trap(number, (long)arguments...);
}

// A descriptor that is closed with its scope, or the error of the call that should have made it.
class Fd {
 public:
  Fd() = default;
  explicit Fd(long result) : fd_(static_cast<int>(result)) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) call(SYS_close, fd_);
  }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -EBADF); }

 private:
  int fd_ = -EBADF;
};

// Zeroed, or null when there is no memory.
void* map_pages(size_t size);
void unmap_pages(void* pages, size_t size);

// An arena that is released with its scope. It does not use malloc, which belongs to the host.
class Scratch : public Arena {
 public:
  Scratch();
  ~Scratch();
};

using SignalSet = uint64_t;
constexpr SignalSet signal_bit(int signal) { return SignalSet{1} << (signal - 1); }

class BlockedSignals {
 public:
  explicit BlockedSignals(SignalSet signals) { call(SYS_rt_sigprocmask, SIG_BLOCK, &signals, &before_, 8); }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { call(SYS_rt_sigprocmask, SIG_SETMASK, &before_, nullptr, 8); }

 private:
  SignalSet before_ = 0;
};

Fd open(const char* path, int flags = O_RDONLY, int directory = AT_FDCWD, int mode = 0);
// If the host has closed a standard stream, a new descriptor gets its number, and messages would be written
// into that file. open() avoids this by itself.
Fd above_standard_streams(Fd file);
inline Fd make_file_in_memory(const char* name) {
  // glibc 2.17 predates the call's name.
#if defined(__x86_64__)
  return Fd(call(319, name, 0));
#else
  return Fd(call(279, name, 0));
#endif
}
inline long access(const char* path, int mode, int directory = AT_FDCWD) {
  return call(SYS_faccessat, directory, path, mode);
}
inline long stat(int fd, struct stat& status) { return call(SYS_fstat, fd, &status); }
inline long stat_link(int directory, const char* name, struct stat& status) {
  return call(SYS_newfstatat, directory, name, &status, AT_SYMLINK_NOFOLLOW);
}
inline long unlink(int directory, const char* name) { return call(SYS_unlinkat, directory, name, 0); }
inline long rename(int directory, const char* from, const char* to) {
  return call(SYS_renameat, directory, from, directory, to);
}
inline int pid() { return static_cast<int>(call(SYS_getpid)); }
inline uid_t uid() { return static_cast<uid_t>(call(SYS_geteuid)); }

constexpr int64_t kMillisecond = 1'000'000;
constexpr int64_t kSecond = 1000 * kMillisecond;
constexpr int64_t nanoseconds(timespec time) { return time.tv_sec * kSecond + time.tv_nsec; }
constexpr timespec to_timespec(int64_t nanoseconds) { return {nanoseconds / kSecond, nanoseconds % kSecond}; }
int64_t now(clockid_t clock = CLOCK_MONOTONIC);
inline int64_t unix_time() { return now(CLOCK_REALTIME) / kSecond; }
// Different in every call and process, but easy to guess.
uint64_t random_id();
void sleep(int64_t nanoseconds);
// How many of them are ready; 0 on time-out. Those with a negative descriptor are skipped.
long poll(std::span<pollfd> descriptors, int64_t nanoseconds);
// 1 when `fd` is readable, 0 on time-out. A negative `fd` only sleeps.
long wait_readable(int fd, int64_t nanoseconds);
// Moves a descriptor out of the way of shell redirections and of programs that count on the low numbers, and
// leaves it open for good. In a process with several threads, Linux takes some 10 ms to make room up there.
int keep_across_exec(Fd file);

// One read from the start of a small file; empty when it cannot be read.
string_view read_file(const char* path, std::span<char> buffer, int directory = AT_FDCWD);
// The same for a file of up to `limit` bytes, which is too many for the stack.
string_view read_file(Arena& arena, const char* path, size_t limit, int directory = AT_FDCWD);
// Where a symbolic link leads; empty when there is none.
string_view read_link(Arena& arena, const char* path, int directory = AT_FDCWD);
// Never raises SIGPIPE or SIGXFSZ, which would end the host.
long write(int fd, string_view text);
Text<64> host_name();
bool is_terminal(int fd);

// The names in an open directory, from its start. Its buffer is in the arena, since the stack may be small.
class Listing {
 public:
  Listing(Arena& arena, int directory);
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;
  // The next name, or null at the end.
  const char* next();
  long error() const { return filled_ < 0 ? filled_ : 0; }

 private:
  static constexpr size_t kBufferSize = 2048;

  int directory_;
  char* buffer_;
  long filled_ = 0;
  long offset_ = 0;
};

// Each name ends in a NUL.
Span<string_view> list_names(Arena& arena, int directory, string_view prefix);

}  // namespace gpushim::sys
