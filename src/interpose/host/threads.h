// Threads that last only for a moment. The library does not link libpthread, so it uses its host's.
#pragma once

#include "base/sys.h"

namespace gpushim::threads {

// Uses the dynamic loader, unless it has succeeded before.
bool prepare();
// The thread takes none of the host's signals. It calls prepare().
bool start(void* (*run)(void*));

// Runs `check` after long enough for a program to open a context, look at it and close it again. It is not
// run if the process ends first.
template <void (*check)()>
void after_a_while() {
  start([](void*) -> void* {
    sys::sleep(2 * sys::kSecond);
    check();
    return nullptr;
  });
}

}  // namespace gpushim::threads
