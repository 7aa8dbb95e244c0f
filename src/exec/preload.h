// The variables that put the library into the program that `exec` is about to become.
#pragma once

#include "base/diagnostic.h"
#include "exec/target.h"
#include "model/environment.h"

namespace gpushim::cli {

// Only works out the changes, so that an error is known before any wait. The caller makes them.
Result<Span<Change>> changes_to_preload(Arena& arena, const Target& target);
// After those have been made: the changes that a job with --memory needs too.
Result<Span<Change>> changes_to_limit_memory(Arena& arena);

}  // namespace gpushim::cli
