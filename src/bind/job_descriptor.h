// Keeps a child whose environment was stripped inside its job, if that has a limit on memory. It would
// otherwise lease another GPU, with no limit.
//
// The process that takes the lease keeps the job's variables in a file in memory. A child finds that among
// its own descriptors, or else among those of its nearest ancestor that has one.
#pragma once

#include "decide/effects/effects.h"

namespace gpushim {

// For a process that has just taken a lease.
void publish_job_variables(Arena& arena, const Facts& facts, const Effects& effects);

// `environment`, with the job's variables if it has lost them.
Environment with_job_variables(Arena& arena, const Environment& environment);

}  // namespace gpushim
