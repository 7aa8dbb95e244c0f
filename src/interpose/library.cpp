// The library's entry points other than its hooks: its constructor, the helper process and the C API.
#include <cstdio>

#include "base/sys.h"
#include "bind/environ.h"
#include "interpose/amd/ray_train.h"
#include "interpose/host/guards.h"
#include "interpose/host/real_dlsym.h"
#include "interpose/host/session.h"
#include "interpose/libc_hooks.h"
#include "node/nvidia/driver.h"

#pragma GCC visibility push(default)
#include "gpushim/gpushim.h"
#pragma GCC visibility pop

using gpushim::Outcome;
using gpushim::session::snapshot;
using gpushim::session::Snapshot;

namespace {

// stdio holds back what goes to a pipe, so a detached job's log would be empty while it runs, and lose its
// end if the job is killed.
void write_log_by_lines() {
  const auto log = gpushim::parse_number(gpushim::current_environment()[gpushim::kLogPipeVariable]);
  struct stat output {};
  if (log && gpushim::sys::stat(1, output) == 0 && S_ISFIFO(output.st_mode) && output.st_ino == *log)
    setvbuf(stdout, nullptr, _IOLBF, 0);
}

// Only glibc passes arguments to constructors.
__attribute__((constructor)) void at_load(int /*count*/, const char* const* arguments) {
  gpushim::find_next_getenv();
  gpushim::find_next_exits();
  write_log_by_lines();
  gpushim::session::at_load(gpushim::has_glibc() ? arguments : nullptr);
  gpushim::amd::help_ray_train();
}

}  // namespace

// A preloaded library's constructor runs after those of the program's own libraries. But the start-up code
// that the compiler puts into every library first calls this function if anyone defines it, which is meant
// for a profiler. A program that is built with -pg has its own, and that wins.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" __attribute__((visibility("default"))) void __gmon_start__() {
  gpushim::session::before_constructors();
}

// A program built with GCC's shared AddressSanitizer refuses to start under any preload, unless it has this
// option. NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" __attribute__((visibility("default"))) const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}

extern "C" void gpushim_helper_main() {
  const gpushim::session::Reentry keeps_hooks_idle;
  gpushim::sys::call(SYS_exit_group, gpushim::print_driver_order());
}

gpushim_status gpushim_bind() {
  gpushim::session::bind_now();
  const Snapshot& now = snapshot();
  if (now.outcome == Outcome::assigned) return GPUSHIM_BOUND;
  if (now.outcome != Outcome::refused) return GPUSHIM_NOT_BOUND;
  return now.is_busy ? GPUSHIM_BUSY : GPUSHIM_ERROR;
}

int gpushim_device_count() { return snapshot().count; }

int gpushim_first_device() { return snapshot().first_device; }

const char* gpushim_device_uuid(int device) {
  std::string_view uuids = snapshot().uuids;
  for (int i = 0; i < device && !uuids.empty(); ++i) gpushim::take_until(uuids, '\0');
  return device < 0 || uuids.empty() || uuids[0] == '\0' ? nullptr : uuids.data();
}

const char* gpushim_visible_devices() {
  const Snapshot& now = snapshot();
  return now.outcome == Outcome::assigned ? now.visible.data() : nullptr;
}

int gpushim_rank() { return snapshot().rank; }

const char* gpushim_reason() {
  const Snapshot& now = snapshot();
  return now.outcome == Outcome::refused ? now.error.data() : now.reason.data();
}

const char* gpushim_version() { return GPUSHIM_VERSION; }
