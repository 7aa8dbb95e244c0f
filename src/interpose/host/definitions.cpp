#include "interpose/host/definitions.h"

#include <dlfcn.h>

#include "base/loader.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's names for this library's bounds
extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], _end[];

namespace gpushim {

bool is_own(const void* address) { return address >= __ehdr_start && address < _end; }

void* library_at(const void* address) {
  Dl_info library{};
  return dladdr(address, &library) != 0 ? dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
}

void* hidden_definition(const char* name, const void* caller) {
  if (void* global = loader::symbol(RTLD_NEXT, name)) return global;
  // A library that was opened with RTLD_LOCAL has its own driver in its own scope.
  void* scope = library_at(caller);
  void* local = scope != nullptr ? loader::symbol(scope, name) : nullptr;
  if (scope != nullptr) dlclose(scope);
  return local != nullptr && !is_own(local) ? local : nullptr;
}

}  // namespace gpushim
