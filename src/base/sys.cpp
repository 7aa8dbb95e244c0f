#include "base/sys.h"

#include <dirent.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <termios.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdlib>

namespace gpushim::sys {

long trap(long number, long a, long b, long c, long d, long e, long f) {
  const int errno_before = errno;
  const long result = syscall(number, a, b, c, d, e, f);
  return result == -1 ? -std::exchange(errno, errno_before) : result;
}

void* map_pages(size_t size) {
  const long address = call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return address > 0 ? reinterpret_cast<void*>(address) : nullptr;  // NOLINT(performance-no-int-to-ptr)
}

void unmap_pages(void* pages, size_t size) { call(SYS_munmap, pages, size); }

#ifdef __SANITIZE_ADDRESS__
// Each value gets an allocation of its own, so that the sanitizer sees its bounds.
Scratch::Scratch() : Arena(malloc, 0) {}

Scratch::~Scratch() {
  release([](void* block, size_t) { free(block); });
}
#else
namespace {

// A binding makes a dozen arenas, one after another. Fresh pages for each would cost more than its own work.
std::atomic<void*> spare_block;

void* take_block(size_t size) {
  void* spare = size == Arena::kUsualBlock ? spare_block.exchange(nullptr) : nullptr;
  return spare != nullptr ? spare : map_pages(size);
}

void give_block(void* block, size_t size) {
  if (size == Arena::kUsualBlock) block = spare_block.exchange(block);
  if (block != nullptr) unmap_pages(block, size);
}

}  // namespace

Scratch::Scratch() : Arena(take_block) {}

Scratch::~Scratch() { release(give_block); }
#endif

Fd open(const char* path, int flags, int directory, int mode) {
  return above_standard_streams(Fd(call(SYS_openat, directory, path, flags | O_CLOEXEC | O_NOCTTY, mode)));
}

Fd above_standard_streams(Fd file) {
  return file && file.get() <= STDERR_FILENO
             ? Fd(call(SYS_fcntl, file.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1))
             : std::move(file);
}

int64_t now(clockid_t clock) {
  timespec time{};
  call(SYS_clock_gettime, clock, &time);
  return nanoseconds(time);
}

uint64_t random_id() {
  // Spreads every bit of a value over the result, with MurmurHash3's public-domain constants.
  const auto scramble = [](uint64_t value) {
    value = (value ^ value >> 33) * 0xff51afd7ed558ccd;
    value = (value ^ value >> 33) * 0xc4ceb9fe1a85ec53;
    return value ^ value >> 33;
  };
  return scramble(now(CLOCK_REALTIME) ^ scramble(pid()));
}

void sleep(int64_t nanoseconds) { wait_readable(-1, nanoseconds); }

long poll(std::span<pollfd> descriptors, int64_t nanoseconds) {
  timespec limit = to_timespec(nanoseconds > 0 ? nanoseconds : 0);
  return call(SYS_ppoll, descriptors.data(), descriptors.size(), &limit, nullptr, sizeof(SignalSet));
}

long wait_readable(int fd, int64_t nanoseconds) {
  pollfd wanted{fd, POLLIN, 0};
  return poll({&wanted, 1}, nanoseconds);
}

int keep_across_exec(Fd file) {
  rlimit limit{};
  call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &limit);
  const rlim_t high = std::min<rlim_t>(limit.rlim_cur, 1024) * 7 / 8;
  for (const rlim_t lowest : {high, rlim_t{10}}) {
    const long copy = call(SYS_fcntl, file.get(), F_DUPFD, lowest);
    if (copy >= 0) return static_cast<int>(copy);
  }
  call(SYS_fcntl, file.get(), F_SETFD, 0);
  return file.release();
}

string_view read_file(const char* path, std::span<char> buffer, int directory) {
  const Fd file = open(path, O_RDONLY | O_NONBLOCK, directory);
  const long length = file ? call(SYS_read, file.get(), buffer.data(), buffer.size()) : 0;
  return {buffer.data(), length > 0 ? static_cast<size_t>(length) : 0};
}

string_view read_file(Arena& arena, const char* path, size_t limit, int directory) {
  auto* buffer = static_cast<char*>(arena.take(limit));
  return buffer != nullptr ? read_file(path, {buffer, limit}, directory) : "";
}

string_view read_link(Arena& arena, const char* path, int directory) {
  auto* buffer = static_cast<char*>(arena.take(PATH_MAX));
  const long length = call(SYS_readlinkat, directory, path, buffer, PATH_MAX);
  return length > 0 ? string_view(buffer, length) : "";
}

long write(int fd, string_view text) {
  const BlockedSignals blocked(signal_bit(SIGPIPE) | signal_bit(SIGXFSZ));
  long result = 0;
  do {
    result = call(SYS_write, fd, text.data(), text.size());
  } while (result == -EINTR);
  if (result == -EPIPE || result == -EFBIG) {
    const SignalSet raised = signal_bit(result == -EPIPE ? SIGPIPE : SIGXFSZ);
    const timespec no_wait{};
    call(SYS_rt_sigtimedwait, &raised, nullptr, &no_wait, sizeof raised);
  }
  return result;
}

Text<64> host_name() {
  utsname names;
  names.nodename[0] = '\0';
  call(SYS_uname, &names);
  return Text<64>(names.nodename);
}

bool is_terminal(int fd) {
  termios settings;
  return call(SYS_ioctl, fd, TCGETS, &settings) == 0;
}

Listing::Listing(Arena& arena, int directory)
    : directory_(directory), buffer_(static_cast<char*>(arena.take(kBufferSize))) {
  call(SYS_lseek, directory, 0, SEEK_SET);
}

const char* Listing::next() {
  if (offset_ >= filled_) {
    filled_ = buffer_ != nullptr ? call(SYS_getdents64, directory_, buffer_, kBufferSize) : -ENOMEM;
    offset_ = 0;
    if (filled_ <= 0) return nullptr;
  }
  const auto* entry = reinterpret_cast<const dirent64*>(buffer_ + offset_);
  offset_ += entry->d_reclen;
  return entry->d_name;
}

Span<string_view> list_names(Arena& arena, int directory, string_view prefix) {
  List<string_view> names(arena);
  Listing listing(arena, directory);
  while (const char* name = listing.next()) {
    if (has_prefix(name, prefix)) names.push(arena.concat(name));
  }
  return names;
}

}  // namespace gpushim::sys
