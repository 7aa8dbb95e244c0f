#include "node.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace kernel_double {
namespace {

struct Node {
  Node() {
    const File file(shared_path("description"), O_RDONLY);
    if (!file.is_open()) die("cannot read " + shared_path("description") + "; mount /dev/double here");
    description = parse_description(file.text());
    if (!description.error.empty()) die(description.error);
  }

  Description description;
  std::set<const Gpu*> attached;
  bool keeps_trace = access(shared_path("trace").c_str(), W_OK) == 0;
};

// One write, so that the lines of several processes do not mix.
void append_line(std::string_view name, const std::string& line) {
  const File file(shared_path(name), O_WRONLY | O_APPEND);
  if (dprintf(file.fd(), "%s\n", line.c_str()) < 0) die("cannot write " + shared_path(name));
}

}  // namespace

std::mutex& big_lock() {
  static constinit std::mutex lock;
  return lock;
}

std::string shared_path(std::string_view name) { return "/dev/double/" + std::string(name); }

const std::vector<Gpu>& gpus() { return the<Node>().description.gpus; }

const Gpu* gpu_with_id(NvU32 id) {
  const auto found = std::ranges::find(gpus(), id, &Gpu::id);
  return found != gpus().end() ? &*found : nullptr;
}

void attach(const Gpu& gpu) { the<Node>().attached.insert(&gpu); }

bool is_attached(const Gpu& gpu) { return the<Node>().attached.contains(&gpu); }

void trace(const char* format, ...) {
  if (!the<Node>().keeps_trace) return;
  char line[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  append_line("trace", std::to_string(getpid()) + " " + line);
}

void log_context(const std::string& kind, const Uuid& device) {
  append_line("contexts", kind + " " + device.text + " " + std::to_string(getpid()));
}

void die(const std::string& problem) {
  dprintf(STDERR_FILENO, "double: %s (%s)\n", problem.c_str(), strerror(errno));
  abort();
}

File::File(const std::string& path, int flags)
    : fd_(openat(AT_FDCWD, path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (is_open() && (flags & O_CREAT) != 0) fchmod(fd_, 0666);
}

File::~File() {
  if (is_open()) close(fd_);
}

std::string File::text() const {
  std::string text;
  char block[4096];
  for (ssize_t size = 0; (size = read(fd_, block, sizeof block)) > 0;) text.append(block, size);
  return text;
}

void* File::map(size_t size, off_t offset) const {
  void* address = system_mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd_, offset);
  return address != MAP_FAILED ? address : nullptr;
}

void* system_mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset) {
  return pointer_at(syscall(SYS_mmap, address, size, protection, flags, fd, offset));
}

}  // namespace kernel_double
