// The slow path of the dlsym hook in entry.S.
#include <dlfcn.h>

#include "interpose/amd/hooks.h"
#include "interpose/host/definitions.h"
#include "interpose/host/real_dlsym.h"
#include "interpose/nvidia/egl_hook.h"
#include "interpose/nvidia/hooks.h"
#include "interpose/nvidia/vulkan_hook.h"

namespace gpushim {

// Returned in two registers.
struct Routing {
  void* answer;
  Dlsym forward_to;
};

extern "C" Routing gpushim_route_dlsym(void* handle, const char* name, const void* caller) {
  const Dlsym next = next_dlsym();
  const Hook* hook = hook_named(name);
  // RTLD_NEXT comes from interposers on their way down, and WSL2's driver looks up its own second half.
  if (handle == RTLD_NEXT) return {nullptr, next};
  if (const Wrap limited = name[0] == 'n' ? nvml_hook_named(name) : nullptr) {
    void* query = next(handle, name);
    return query != nullptr && is_in_nvml(query) ? Routing{substitute(limited, query), nullptr}
                                                 : Routing{nullptr, next};
  }
  if (const bool is_egls = is_same_name(name, egl::kEntryPoint);
      is_egls || is_same_name(name, vulkan::kEntryPoint)) {
    void* const entry = handle != RTLD_DEFAULT ? next(handle, name) : nullptr;
    if (entry == nullptr) return {nullptr, next};
    return {is_egls ? egl::substitute(entry) : vulkan::substitute(entry), nullptr};
  }
  const Wrap wrap = hook == nullptr && name[0] == 'c' && name[1] == 'u' ? memory_hook_named(name) : nullptr;
  const bool is_amds = amd::is_hooked(name);
  if ((hook == nullptr && wrap == nullptr && !is_amds) || is_in_driver(caller)) return {nullptr, next};

  void* found = next(handle, name);
  if (wrap != nullptr) {
    if (found == nullptr || !is_in_driver(found)) return {nullptr, next};
    return {substitute(wrap, found), nullptr};
  }
  if (is_own(found)) {
    // The global scope has our export even where there is no driver, and programs probe for one this way.
    const QuietLookups quiet;
    found = hidden_definition(name, handle == RTLD_DEFAULT ? caller : nullptr);
  }
  if (found == nullptr) {
    // Fails again, to leave a message for dlerror. In glibc 2.17, RTLD_NEXT would leave none.
    if (next(handle, name) != nullptr) libc_dlsym()(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), name);
    return {nullptr, nullptr};
  }
  if (is_amds) return {amd::substitute(name, found), nullptr};
  if (!is_in_driver(found)) return {found, nullptr};
  void* const hooked = substitute(*hook, found);
  notice_isolated_driver(handle);
  return {hooked, nullptr};
}

}  // namespace gpushim
