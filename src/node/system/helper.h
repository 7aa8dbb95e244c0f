// Runs a program from inside a host that must not notice.
#pragma once

#include "model/environment.h"

namespace gpushim {

// The system's dynamic loader, which can be run as a program.
#if defined(__x86_64__)
constexpr const char* kDynamicLoader = "/lib64/ld-linux-x86-64.so.2";
#else
constexpr const char* kDynamicLoader = "/lib/ld-linux-aarch64.so.1";
#endif

// Returns what the program has written to its standard output, which must fit into a pipe, once it has ended.
// It is killed after a minute. `arguments` start with its path, and end in a null. It gets the environment
// with these changes, and gpushim leaves it alone.
string_view run_helper(Arena& arena, const char* const* arguments, const Environment& environment,
                       Span<Change> changes);

}  // namespace gpushim
