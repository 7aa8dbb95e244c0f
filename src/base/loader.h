// The dynamic loader. A binary links system_loader.cpp or no_loader.cpp, and supplies own_library() itself.
// The library supplies all three, because it must get past its own dlsym hook.
#pragma once

#include "base/arena.h"

namespace gpushim::loader {

void* open(const char* library);
void* symbol(void* library, const char* name);
// The absolute path of libgpushim.so, ended by a NUL; empty when that is unknown.
string_view own_library(Arena& arena);

template <typename Function>
bool resolve(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(symbol(library, name));
  return function != nullptr;
}

}  // namespace gpushim::loader
