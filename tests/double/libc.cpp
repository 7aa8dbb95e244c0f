// A test double of NVIDIA's open kernel module, on which NVIDIA's real user-mode driver runs. It is no GPU:
// contexts, allocations and copies work, and kernels compute nothing.
//
// The double lives in each process, through /etc/ld.so.preload, and stands in for the four functions of libc
// with which the driver reaches the module. This file has those. Whatever does not concern a GPU goes
// straight to Linux, without a lock, an allocation or a look-up, since allocators and gpushim's hook of dlsym
// come through here.
//
//   devices     the device files and their descriptors
//   escapes     the calls on them, which allocate and free `objects` and ask `controls`
//   uvm         the calls that map memory at the GPUs' `addresses`
//   engine      runs the `methods` in each channel's queue, among them `launches`
//   render_*    the addresses and methods of EGL's and Vulkan's channels, which draw nothing
//   processes   who uses what, on the whole node
//   node        what all of these share, such as the `description` of the cards

#include <fcntl.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdarg>

#include "devices.h"
#include "engine.h"
#include "escapes.h"
#include "processes.h"
#include "uvm.h"

namespace kernel_double {
namespace {

constinit std::atomic<bool> has_opened_a_device = false;

DeviceKind device_behind(int fd) { return has_opened_a_device ? kind_of_descriptor(fd) : DeviceKind::none; }

void start_afresh_in_child() {
  forget_channels();
  forget_slot();
  disown_objects();
  big_lock().unlock();
}

int fail_with(int error) {
  errno = error;
  return -1;
}

int open_any(const char* path, int flags, mode_t mode) {
  if (path == nullptr || !is_device_path(path)) return openat(AT_FDCWD, path, flags, mode);
  if (!has_opened_a_device.exchange(true))
    pthread_atfork([] { big_lock().lock(); }, [] { big_lock().unlock(); }, start_afresh_in_child);
  const std::lock_guard lock(big_lock());
  const int fd = open_device(path, flags);
  return fd >= 0 ? fd : fail_with(-fd);
}

int ioctl_any(int fd, unsigned long request, void* argument) {
  const DeviceKind kind = device_behind(fd);
  if (kind == DeviceKind::none) return static_cast<int>(syscall(SYS_ioctl, fd, request, argument));
  const std::lock_guard lock(big_lock());
  const int error = kind == DeviceKind::uvm ? uvm_ioctl(request, argument) : escape(request, argument);
  return error == 0 ? 0 : fail_with(error);
}

void* mmap_any(void* address, size_t size, int protection, int flags, int fd, off_t offset) {
  if ((flags & MAP_ANONYMOUS) != 0 || device_behind(fd) == DeviceKind::none)
    return system_mmap(address, size, protection, flags, fd, offset);
  const std::lock_guard lock(big_lock());
  return map_device(address, size, protection, flags, fd);
}

}  // namespace
}  // namespace kernel_double

// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const bool has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return kernel_double::open_any(path, flags, mode);
}

int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  return kernel_double::ioctl_any(fd, request, argument);
}

void* mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset) noexcept {
  return kernel_double::mmap_any(address, size, protection, flags, fd, offset);
}

// This is what `stat` is called in programs that were built for an old glibc, as the driver was.
int __xstat(int /*version*/, const char* path, struct stat* status) {
  const int result = fstatat(AT_FDCWD, path, status, 0);
  if (result == 0 && kernel_double::is_device_path(path)) kernel_double::show_as_device(path, *status);
  return result;
}

// NOLINTBEGIN(readability-redundant-declaration)
[[gnu::alias("open")]] int open64(const char*, int, ...);
[[gnu::alias("mmap")]] void* mmap64(void*, size_t, int, int, int, off_t) noexcept;
// NOLINTEND(readability-redundant-declaration)
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
