// Runs a program from inside a host that must not notice.
#pragma once

#include "model/environment.h"

namespace gpushim {

// Returns what the program has written to its standard output, which must fit into a pipe, once it has ended.
// It is killed after a minute. `arguments` start with its path, and end in a null. It gets the environment
// with these changes, and gpushim leaves it alone.
string_view run_helper(Arena& arena, const char* const* arguments, const Environment& environment,
                       Span<Change> changes);

}  // namespace gpushim
