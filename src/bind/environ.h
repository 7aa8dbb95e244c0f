// Reads and writes the process's environment, which other threads may be changing.
#pragma once

#include "model/environment.h"

namespace gpushim {

// Good for one pass, like getenv's: the next setenv may free it.
Environment current_environment();
// A copy in `arena`, for a binding that waits for the driver, a lease or the GIL.
Environment copy_environment(Arena& arena);

// Does without setenv: bash defines its own, which loses a call made before main, and glibc's frees the
// array under threads that are reading it. Returns false when there is no memory.
bool write_environment(Arena& arena, Span<Change> changes, bool at_load);

// A library that was loaded with dlmopen has a C library of its own, and so an `environ` of its own. From now
// on, write_environment points that one at the result too.
void mirror_environment_to(char*** other);

}  // namespace gpushim
