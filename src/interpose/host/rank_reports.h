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

  string_view spelling(int device) const { return entry_at(visible, device); }
  bool owns(int device) const { return position_in(assigned, spelling(device)) >= 0; }
};

// Called with the Lock held, when a driver shows the assignment or is about to. Only the first call counts,
// since a process may start both CUDA and OpenCL. A rank that sees more than its own GPUs may use any of
// them, so its use is recorded only as its contexts open, if `sees_contexts`.
void begin(Arena& arena, const Binding& binding, const DriverCheck& check, bool sees_contexts);
// Null before that, and in a process that has no rank.
const RunningRank* running();

// The rank has opened its first context on this device.
void report_context(const RunningRank& rank, int device);
// The rank has asked for a device that it does not see.
void report_missing_device(const RunningRank& rank, int device);

}  // namespace gpushim::rank_reports
