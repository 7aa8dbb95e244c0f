#include "node/system/helper.h"

#include <sys/wait.h>

#include "base/sys.h"

namespace gpushim {
namespace {

constexpr int kHelperSeconds = 60;
constexpr size_t kLongestOutput = 16 << 10;

// Unlike fork(), runs none of the host's handlers, and with no signal the host's wait() never sees the child.
long clone_process(int exit_signal) { return sys::call(SYS_clone, exit_signal, 0, 0, 0, 0); }

// exec would turn SIGCHLD back on, hence this process in between.
[[noreturn]] void start_and_await(const char* const* arguments, const char* const* environment, int output) {
  const long helper = clone_process(SIGCHLD);
  if (helper == 0) {
    const long copy = sys::call(SYS_fcntl, output, F_DUPFD_CLOEXEC, 3);
    sys::call(SYS_dup3, copy, 1, 0);
    sys::call(SYS_execve, arguments[0], arguments, environment);
  } else if (helper > 0) {
    sys::call(SYS_close, output);
    const int64_t deadline = sys::now() + kHelperSeconds * sys::kSecond;
    while (sys::call(SYS_wait4, helper, nullptr, WNOHANG, nullptr) == 0) {
      if (sys::now() > deadline) {
        sys::call(SYS_kill, helper, SIGKILL);
        break;
      }
      sys::sleep(sys::kMillisecond);
    }
  }
  for (;;) sys::call(SYS_exit_group, 0);
}

}  // namespace

string_view run_helper(Arena& arena, const char* const* arguments, const Environment& environment,
                       Span<Change> changes) {
  List<const char*> entries(arena);
  entries.push("GPUSHIM_POLICY=off");
  for (const auto& [name, value] : changes) {
    if (value) entries.push(arena.concat(name, '=', *value).data());
  }
  environment.for_each("", [&](string_view name, string_view) {
    if (!has_word("GPUSHIM_ASSIGNMENT GPUSHIM_POLICY LD_PRELOAD", name) &&
        std::ranges::count(changes, name, &Change::name) == 0)
      entries.push(name.data());
  });
  entries.push(nullptr);

  auto* output = static_cast<char*>(arena.take(kLongestOutput));
  int ends[2] = {-1, -1};
  if (arena.exhausted() || sys::call(SYS_pipe2, ends, O_CLOEXEC | O_NONBLOCK) != 0) return {};
  const sys::Fd reader(ends[0]);
  const sys::Fd writer(ends[1]);
  long child = 0;
  {
    const sys::BlockedSignals blocked(~sys::SignalSet{0});  // the host's handlers must not run in the copy
    child = clone_process(0);
    if (child == 0) start_and_await(arguments, entries.begin(), writer.get());
  }
  if (child < 0) return {};
  while (sys::call(SYS_wait4, child, nullptr, __WCLONE, nullptr) == -EINTR) continue;
  return {output,
          static_cast<size_t>(std::max(0L, sys::call(SYS_read, reader.get(), output, kLongestOutput)))};
}

}  // namespace gpushim
