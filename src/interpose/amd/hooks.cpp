#include "interpose/amd/hooks.h"

#include <link.h>

#include <atomic>

#include "base/sys.h"
#include "interpose/amd/allocations.h"
#include "interpose/amd/start.h"
#include "interpose/host/definitions.h"
#include "interpose/host/real_dlsym.h"

namespace gpushim::amd {
namespace {

// A tail call hides the library that has the runtime in its scope, so then every library is tried.
void* find_in_any_library(const char* name) {
  sys::Scratch arena;
  List<const void*> libraries(arena);
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* list) {
        static_cast<List<const void*>*>(list)->push(library->dlpi_phdr);
        return 0;
      },
      &libraries);
  for (const void* library : libraries) {
    if (void* found = hidden_definition(name, library)) return found;
  }
  return nullptr;
}

void* find_linked(const char* name, const void* caller) {
  const QuietLookups quiet;
  void* found = hidden_definition(name, caller);
  if (found == nullptr) found = find_in_any_library(name);
  if (found != nullptr) library_at(found);  // so that it stays loaded
  return found;
}

struct Row {
  const char* name;
  std::atomic<void*>* fetched_target;
  void* (*fetched)();
};

// The two entry points of one hook. One that was fetched goes on to the runtime. One that was linked goes to
// the next definition, which may be another interposer's.
template <auto handler>
struct Entry;

template <typename... Arguments, typename... Caller, Status (*handler)(Status (*)(Arguments...), Caller...)>
struct Entry<handler> {
  static inline constinit std::atomic<void*> fetched_target;
  static inline constinit std::atomic<void*> linked_target;

  static Status call(void* target, [[maybe_unused]] const void* caller, Arguments... arguments) {
    const auto next = reinterpret_cast<Status (*)(Arguments...)>(target);
    // A program reaches a linked hook with no runtime behind it only through a weak reference.
    if (next == nullptr) return kOutOfResources;
    if constexpr (sizeof...(Caller) > sizeof...(Arguments)) {
      return handler(next, arguments..., caller);
    } else {
      return handler(next, arguments...);
    }
  }
  static Status fetched(Arguments... arguments) {
    return call(fetched_target, __builtin_return_address(0), arguments...);
  }
  static Status linked(const char* name, const void* caller, Arguments... arguments) {
    if (linked_target == nullptr) linked_target = find_linked(name, caller);
    return call(linked_target, caller, arguments...);
  }
  static constexpr Row row(const char* name) {
    return {name, &fetched_target, [] { return reinterpret_cast<void*>(fetched); }};
  }
};

constexpr Row kRows[] = {
    Entry<init>::row("hsa_init"),
    Entry<iterate_agents>::row("hsa_iterate_agents"),
    Entry<allocate_in_pool>::row("hsa_amd_memory_pool_allocate"),
    Entry<create_handle>::row("hsa_amd_vmem_handle_create"),
    Entry<allocate_in_region>::row("hsa_memory_allocate"),
    Entry<reset_device>::row("hipDeviceReset"),
};

const Row* row_named(const char* name) {
  for (const Row& row : kRows) {
    if (is_same_name(name, row.name)) return &row;
  }
  return nullptr;
}

}  // namespace

bool is_hooked(const char* name) { return row_named(name) != nullptr; }

void* substitute(const char* name, void* function) {
  const string_view library = library_name(function);
  if (!has_prefix(library, kRocrFile) && !has_prefix(library, kHipFile)) return function;
  const Row& row = *row_named(name);
  *row.fetched_target = function;
  return row.fetched();
}

#pragma GCC visibility push(default)
extern "C" {

Status hsa_init() { return Entry<init>::linked(__func__, __builtin_return_address(0)); }

Status hsa_iterate_agents(AgentVisitor visit, void* data) {
  return Entry<iterate_agents>::linked(__func__, __builtin_return_address(0), visit, data);
}

Status hsa_amd_memory_pool_allocate(MemoryPool pool, size_t size, uint32_t flags, void** memory) {
  return Entry<allocate_in_pool>::linked(__func__, __builtin_return_address(0), pool, size, flags, memory);
}

Status hsa_amd_vmem_handle_create(MemoryPool pool, size_t size, int type, uint64_t flags, uint64_t* handle) {
  return Entry<create_handle>::linked(__func__, __builtin_return_address(0), pool, size, type, flags, handle);
}

Status hsa_memory_allocate(MemoryPool region, size_t size, void** memory) {
  return Entry<allocate_in_region>::linked(__func__, __builtin_return_address(0), region, size, memory);
}

int hipDeviceReset() { return Entry<reset_device>::linked(__func__, __builtin_return_address(0)); }
}
#pragma GCC visibility pop

}  // namespace gpushim::amd
