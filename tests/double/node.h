// The node that this process runs on. boot.sh puts all that its processes share under /dev/double, so the
// double needs no variable, and a container needs only that directory.
#pragma once

#include <mutex>

#include "description.h"

namespace kernel_double {

// The one object of a type. It is made at first use and never destroyed, because programs call the driver
// from their own destructors, and the engine's thread runs until the very end.
template <typename T>
T& the() {
  static T& object = *new T;
  return object;
}

// Guards all of the double's state. The entry points and the engine's thread hold it.
std::mutex& big_lock();

std::string shared_path(std::string_view name);

const std::vector<Gpu>& gpus();
const Gpu* gpu_with_id(NvU32 id);

// A GPU is attached once this process has opened its device file.
void attach(const Gpu& gpu);
bool is_attached(const Gpu& gpu);

// Adds a line to the node's trace, if it keeps one.
[[gnu::format(printf, 1, 2)]] void trace(const char* format, ...);

// Adds a line to the node's `contexts`, which is as the simulator's. `kind` is "context" or "graphics".
void log_context(const std::string& kind, const Uuid& device);

// For faults of the double itself, which must never pass for an answer of the kernel's.
[[noreturn]] void die(const std::string& problem);

// An open file of the double's own. None outlives a call into the double, so the program may close or reuse
// any descriptor. A file that this creates is open to all users.
class File {
 public:
  File(const std::string& path, int flags);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  bool is_open() const { return fd_ >= 0; }
  int fd() const { return fd_; }
  std::string text() const;
  void* map(size_t size, off_t offset) const;

 private:
  int fd_;
};

// mmap, without coming back into the double.
void* system_mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset);

// The kernel's interface passes many pointers as numbers.
inline char* pointer_at(NvU64 address) {
  return reinterpret_cast<char*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace kernel_double
