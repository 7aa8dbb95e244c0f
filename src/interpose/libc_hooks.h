// The hooks of the C library's functions.
#pragma once

namespace gpushim {

// These find the functions that ours hide. Call them at load. A lookup inside getenv could allocate while an
// allocator is starting, and would clear the host's dlerror. _exit is called in signal handlers, and after
// vfork.
void find_next_getenv();
void find_next_exits();

}  // namespace gpushim
