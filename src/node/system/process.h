// What /proc says of a process.
#pragma once

#include "base/sys.h"
#include "model/program.h"

namespace gpushim {

struct ProcessStatus {
  Text<16> name;
  int parent = 0;  // 0 when the process is gone or hidden
  bool forked_without_exec = false;
  bool has_flags = false;  // gVisor gives none, so the field above says nothing there
  bool zombie = false;
  uint64_t start_time = 0;
};

ProcessStatus process_status(int pid);
// From the text of /proc/PID/stat.
ProcessStatus parse_process_status(string_view fields);
// Follows one process, and is not fooled when its pid is used again.
class FollowedProcess {
 public:
  explicit FollowedProcess(int pid);

  // Readable once it has ended. Before Linux 5.3 there is none.
  int fd() const { return handle_.get(); }
  // Returns false as soon as it has ended. Before Linux 5.3, that is only after the time is up.
  bool outlives(int64_t nanoseconds) const;

 private:
  int pid_;
  sys::Fd handle_;
  uint64_t start_time_;
};

// The arguments, each ended by a NUL.
string_view command_line_of(int pid, std::span<char> buffer);
// As much of it as fits into `buffer`. The result is in `arena`.
Program program_of(Arena& arena, int pid, std::span<char> buffer);
// The variables that it started with, each ended by a NUL.
string_view environment_of(int pid, std::span<char> buffer);
// Whether `pid` is `descendant` or one of its ancestors.
bool is_in_lineage(int pid, int descendant);
// Whether `text` is in a line of the process's list of mappings.
bool has_mapped(int pid, string_view text);
// Whether this process's parent runs the same file, as with the workers of a pool.
bool runs_parents_program();
// Identifies this process's PID namespace: a pid means nothing in another.
uint64_t pid_namespace();
// This process's user, as seen from outside its user namespace; -1 if it is nobody there.
int64_t outer_uid(Arena& arena);
// Nothing if the process is gone or hidden.
std::optional<uid_t> owner_of(int pid);
string_view executable_name(Arena& arena);

}  // namespace gpushim
