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
  std::atomic<void*>* linked_target;
  void* (*fetched)();
};

// The two entry points of one hook. One that was fetched goes on to the runtime. One that was linked goes to
// the next definition, which may be another interposer's.
template <auto handler, int twin = 0>  // functions that share a handler have targets of their own
struct Entry;

template <typename... Arguments, typename... Caller, Status (*handler)(Status (*)(Arguments...), Caller...),
          int twin>
struct Entry<handler, twin> {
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
    void* target = linked_target;
    if (target == nullptr) linked_target = target = find_linked(name, caller);
    return call(target, caller, arguments...);
  }
  static constexpr Row row(const char* name) {
    return {name, &fetched_target, &linked_target, [] { return reinterpret_cast<void*>(fetched); }};
  }
};

constexpr Row kRows[] = {
    Entry<init>::row("hsa_init"),
    Entry<iterate_agents>::row("hsa_iterate_agents"),
    Entry<allocate_in_pool>::row("hsa_amd_memory_pool_allocate"),
    Entry<free_memory>::row("hsa_amd_memory_pool_free"),
    Entry<allocate_in_region>::row("hsa_memory_allocate"),
    Entry<free_memory, 1>::row("hsa_memory_free"),
    Entry<create_handle>::row("hsa_amd_vmem_handle_create"),
    Entry<release_handle>::row("hsa_amd_vmem_handle_release"),
    Entry<map_handle>::row("hsa_amd_vmem_map"),
    Entry<unmap_range>::row("hsa_amd_vmem_unmap"),
    Entry<describe_pool>::row("hsa_amd_memory_pool_get_info"),
    Entry<describe_agent>::row("hsa_agent_get_info"),
    Entry<reset_device>::row("hipDeviceReset"),
};

const Row* row_named(const char* name) {
  for (const Row& row : kRows) {
    if (is_same_name(name, row.name)) return &row;
  }
  return nullptr;
}

// A process may go on from one copy of the runtime to another, such as the one that PyTorch brings.
void follow_caller_of_init(const void* caller) {
  void* const target = find_linked("hsa_init", caller);
  if (Entry<init>::linked_target == target) return;
  for (const Row& row : kRows) *row.linked_target = nullptr;
  Entry<init>::linked_target = target;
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

Status hsa_init() {
  follow_caller_of_init(__builtin_return_address(0));
  return Entry<init>::linked(__func__, __builtin_return_address(0));
}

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

Status hsa_amd_memory_pool_free(void* memory) {
  return Entry<free_memory>::linked(__func__, __builtin_return_address(0), memory);
}

Status hsa_memory_free(void* memory) {
  return Entry<free_memory, 1>::linked(__func__, __builtin_return_address(0), memory);
}

Status hsa_amd_vmem_handle_release(uint64_t handle) {
  return Entry<release_handle>::linked(__func__, __builtin_return_address(0), handle);
}

Status hsa_amd_vmem_map(void* address, size_t size, size_t offset, uint64_t handle, uint64_t flags) {
  return Entry<map_handle>::linked(__func__, __builtin_return_address(0), address, size, offset, handle,
                                   flags);
}

Status hsa_amd_vmem_unmap(void* address, size_t size) {
  return Entry<unmap_range>::linked(__func__, __builtin_return_address(0), address, size);
}

Status hsa_amd_memory_pool_get_info(MemoryPool pool, int what, void* answer) {
  return Entry<describe_pool>::linked(__func__, __builtin_return_address(0), pool, what, answer);
}

Status hsa_agent_get_info(Agent agent, int what, void* answer) {
  return Entry<describe_agent>::linked(__func__, __builtin_return_address(0), agent, what, answer);
}

int hipDeviceReset() { return Entry<reset_device>::linked(__func__, __builtin_return_address(0)); }
}
#pragma GCC visibility pop

}  // namespace gpushim::amd
