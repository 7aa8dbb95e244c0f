// What a rank does once its driver runs: it notes the GPUs that it uses, and reports trouble that it sees,
// once for the node.
#pragma once

#include "decide/bind_loop.h"
#include "lease/launches/launch_log.h"

namespace gpushim::rank_reports {

// What later calls need of the binding. It never changes once it is made.
struct RunningRank {
  SavedAssignment saved;
  string_view visible;
  string_view assigned;
  Span<Gpu> gpus;  // by device number. Each has its UUID, and an index of -1 if its card is unknown.
  string_view lock_dir;
  string_view details;  // of the process, as its claims hold them
  lease::Launch launch;
  Stray stray;
  LogLevel log;
  bool minds_rivals;
  bool is_ambient;  // gpushim has given it nothing, and its own GPU is only the one that it would usually
                    // choose

  string_view spelling(int device) const { return entry_at(visible, device); }
  bool owns(int device) const { return position_in(assigned, spelling(device)) >= 0; }
};

// An error if another user has leased one of the rank's GPUs since its launch chose them.
Diagnostic check_against_leases(Arena& arena, const Binding& binding, const DriverCheck& check);

// Called with the Lock held, when a driver shows the assignment or is about to. Only the first call counts,
// since a process may start both CUDA and OpenCL. A rank that sees more than its own GPUs may use any of
// them, so its use is recorded only as its contexts open, if `sees_contexts`.
void begin(Arena& arena, const Binding& binding, const DriverCheck& check, bool sees_contexts);
// The same for a rank that gpushim only watches.
void begin_watching(Arena& arena, const Binding& binding, const DriverCheck& check);
// Null before that, and in a process that has no rank.
const RunningRank* running();

// The rank has opened its first context on this device, or closed its last. Programs open one just to look at
// a GPU, so only those that stay for a while, or until the end, are judged.
void on_open(const RunningRank& rank, int device);
void on_close(const RunningRank& rank, int device);
void judge_at_exit();

// Called with the Lock held, when a graphics driver is about to list the assignment.
void expect_rendering(Arena& arena, const Binding& binding, const DriverCheck& check);
// The process has opened a display or a device on this GPU.
void note_rendering(const Uuid& gpu);

// True in just one process of the launch.
bool is_first_to_say(const RunningRank& rank, string_view code);

}  // namespace gpushim::rank_reports
