// The dynamic loader. A binary links system_loader.cpp or no_loader.cpp, and supplies own_library() itself.
// The library supplies all three, because it must get past its own dlsym hook.
#pragma once

#include "base/arena.h"

namespace gpushim::loader {

void* open(const char* library);
void* symbol(void* library, const char* name);
// The absolute path of libgpushim.so, ended by a NUL; empty when that is unknown.
string_view own_library(Arena& arena);

// Gives the kernel back the pages of libraries' static data that hold only zeros, which is how they read
// afterwards too. A monitor clears 12 MB as it starts, and a thousand waiters would each keep that for days.
// Only gpushim's own commands do it: in the library, the host's threads might be writing there.
void release_zero_pages();

template <typename Function>
bool resolve(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(symbol(library, name));
  return function != nullptr;
}

}  // namespace gpushim::loader
