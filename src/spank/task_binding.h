// A task's binding, as the plugin works it out just before the program starts. Usually it is only logged, and
// the library makes it. The plugin makes it itself where the library cannot enter: in a container, and in a
// program that is static, setuid, or built for another C library.
#pragma once

#include "decide/bind_loop.h"
#include "exec/target.h"

namespace gpushim::spank {

// Looks at the program that Slurm is about to run for the task with this environment.
cli::Target inspect_program(const char* name, char** environment);

// What the library would do as it loaded. It takes no lease and starts no driver. Null if memory has run out.
const Binding* dry_run_task(Arena& arena, const Program& program, const Environment& environment,
                            bool was_asked);

// "GPU 2 (0000:47:00.0): rank 2 of 4 ...", or why the task has none of its own yet.
string_view describe_placement(Arena& arena, const Binding& binding);

// Carries the preview out, and moves the process if the settings say so. Returns the variables to change,
// or the refusal. It warns if the task needs a lease or the driver, unless the task has no rank and its job
// did not ask.
Result<Span<Change>> bind_by_environment(Arena& arena, const Binding& binding, bool was_asked,
                                         bool in_container);

}  // namespace gpushim::spank
