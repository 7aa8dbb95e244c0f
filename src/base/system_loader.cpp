// For a dynamically linked program.
#include <dlfcn.h>

#include "base/loader.h"

namespace gpushim {

void* loader::open(const char* library) { return dlopen(library, RTLD_NOW | RTLD_LOCAL); }
void* loader::symbol(void* library, const char* name) { return dlsym(library, name); }

}  // namespace gpushim
