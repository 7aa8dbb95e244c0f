// Ray, which gives no ranks: it sets the list in a running worker before each task or actor. A worker that
// finds it narrowed before then dies.
#pragma once

#include "model/launcher.h"

namespace gpushim::ray {

// The programs that a worker starts count too, such as a job's entrypoint.
bool is_worker(const Environment& environment);
bool leaves_choice_to_program(const Context& context);
// Whether Ray Train will show each worker all the GPUs of its trainer.
bool widens_lists(const Context& context);
Span<Rule> rules();
// A warning if a worker that sets this variable is about to use its LOCAL_RANK as a device that it lacks.
Diagnostic check_new_variable(Arena& arena, const Context& context, string_view name);
void set_up(Arena& arena, const Context& context, const LauncherSetup& setup);

}  // namespace gpushim::ray
