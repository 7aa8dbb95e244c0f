#include "exec/outer_job.h"

#include <unistd.h>

#include <cstdlib>

#include "bind/environ.h"
#include "known/saved_text.h"
#include "node/system/process.h"

namespace gpushim::cli {
namespace {

// "LEASE NAMESPACE PID START"
constexpr const char* kFirstProcessVariable = "_GPUSHIM_FIRST";
// A digest of each flag's variable and value, with spaces between.
constexpr const char* kFlagsVariable = "_GPUSHIM_FLAGS";

std::optional<SavedAssignment> inherited_assignment(Arena& arena) {
  return parse_saved(arena, current_environment()[kAssignmentVariable]);
}

Text<16> digest_of(const SettingSpec& spec) {
  return Text<16>().hex(hash_text(current_environment()[spec.variable], hash_text(spec.variable)), 16);
}

}  // namespace

ProcessIdentity identify_self() {
  return {pid_namespace(), sys::pid(), process_status(sys::pid()).start_time};
}

void mark_first_process(Arena& arena, uint64_t lease_id, const ProcessIdentity& first) {
  const string_view mark =
      arena.concat(lease_id, ' ', first.pid_namespace, ' ', first.pid, ' ', first.start_time);
  setenv(kFirstProcessVariable, mark.data(), 1);
}

bool has_outer_job_ended(Arena& arena) {
  const std::optional<SavedAssignment> saved = inherited_assignment(arena);
  string_view mark = current_environment()[kFirstProcessVariable];
  const auto next = [&] { return parse_number(take_until(mark, ' ')).value_or(0); };
  // A sublease's GPUs are still those of the job around it, so what it leaves behind stays inside it.
  if (!saved || saved->assigned_by != AssignedBy::lease || saved->parent_assigned_by == AssignedBy::lease ||
      next() != saved->id || next() != pid_namespace())
    return false;
  const ProcessStatus first = process_status(static_cast<int>(next()));
  return first.start_time != next() || first.zombie;
}

void close_outer_lease(Arena& arena) {
  const LeaseReference lease = inherited_assignment(arena).value_or(SavedAssignment()).lease;
  struct stat file {};
  if (!lease || fstat(static_cast<int>(lease.file_fd), &file) != 0 || file.st_ino != lease.inode) return;
  close(static_cast<int>(lease.file_fd));
  close(static_cast<int>(lease.directory_fd));
}

void note_flag(Arena& arena, Setting setting) {
  const string_view earlier = current_environment()[kFlagsVariable];
  const Text<16> digest = digest_of(spec_of(setting));
  if (!has_word(earlier, digest)) setenv(kFlagsVariable, trim(arena.concat(earlier, ' ', digest)).data(), 1);
}

void forget_outer_flags(Arena& arena) {
  using enum Setting;
  const string_view flags = current_environment()[kFlagsVariable];
  if (flags.empty()) return;
  const bool has_ended = has_outer_job_ended(arena);
  TextBuilder kept(arena);
  for (const SettingSpec& spec : setting_specs()) {
    if (!has_word(flags, digest_of(spec))) continue;
    const bool goes = has_ended
                          ? spec.setting != lock_dir && spec.setting != config
                          : contains(std::array{gpus, devices, share, min_free, wait, name}, spec.setting);
    if (goes) {
      unsetenv(spec.variable.data());
    } else {
      kept.separate(" ") << digest_of(spec);
    }
  }
  setenv(kFlagsVariable, arena.concat(kept).data(), 1);
}

}  // namespace gpushim::cli
