// What a `gpushim run` inside another job needs to know of that job.
//
// Flags become variables, so that the job's own processes obey them. An inner `run` makes a request of its
// own, and must not take the outer one's flags for something that the user has exported.
#pragma once

#include "model/settings.h"

namespace gpushim::cli {

// Tells a process from a later one with the same pid, and from one in another container.
struct ProcessIdentity {
  uint64_t pid_namespace = 0;
  int pid = 0;
  uint64_t start_time = 0;
};

ProcessIdentity identify_self();

// In the process that is about to become the first of a leased job.
void mark_first_process(Arena& arena, uint64_t lease_id, const ProcessIdentity& first);
// Whether the first process of the job whose lease this one has inherited has ended. This one is then only
// something that the job has left behind, such as a window of tmux.
bool has_outer_job_ended(Arena& arena);
// Closes the inherited lease's descriptors, so that a new job does not keep it alive.
void close_outer_lease(Arena& arena);

// Notes that a flag of a command that leases has given this setting its present value.
void note_flag(Arena& arena, Setting setting);
// Unsets what the outer job's flags asked of its lease. Once that job has ended, its other flags go too.
void forget_outer_flags(Arena& arena);

}  // namespace gpushim::cli
