// The hook of getenv. Whatever route a program takes to the driver, the driver asks for
// its list as it starts. That is the last moment to bind, and the only one that gpushim sees when
// the program uses OpenCL, or when another preload's hook of dlsym goes past ours.
#include "interpose/libc_hooks.h"

#include <dlfcn.h>

#include <atomic>

#include "base/loader.h"
#include "bind/environ.h"
#include "interpose/host/device_advice.h"
#include "interpose/host/real_dlsym.h"
#include "interpose/host/session.h"
#include "interpose/nvidia/vulkan_hook.h"
#include "known/vendors/table.h"
#include "model/vendor.h"

namespace gpushim {
namespace {

using Getenv = char* (*)(const char*);

// For the constructors that run before ours.
char* search_environment(const char* name) {
  const Value value = current_environment().find(name);
  return value ? const_cast<char*>(value->data()) : nullptr;
}

enum class ListReader { nobody, driver, program };

ListReader reader_of_list(const char* name, const void* caller) {
  for (const Vendor* vendor : vendors()) {
    if (name[0] != vendor->list_variable[0] || name != vendor->list_variable) continue;
    const string_view library = library_name(caller);
    for (string_view drivers = vendor->driver_libraries; !drivers.empty();) {
      if (has_prefix(library, take_until(drivers, ' '))) return ListReader::driver;
    }
    return ListReader::program;
  }
  return ListReader::nobody;
}

constinit std::atomic<Getenv> next_getenv{search_environment};

}  // namespace

void find_next_getenv() {
  if (Getenv found = nullptr; loader::resolve(RTLD_NEXT, "getenv", found)) next_getenv = found;
}

}  // namespace gpushim

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" __attribute__((visibility("default"))) char* getenv(const char* name) noexcept {
  using namespace gpushim;
  if (name[0] == 'V' && vulkan::should_stop_sorting(name)) return const_cast<char*>("1");
  const ListReader reader = reader_of_list(name, __builtin_return_address(0));
  if (reader == ListReader::driver && !session::bind_inside_driver()) return const_cast<char*>("");
  if (reader == ListReader::program) device_advice::on_list_read();
  return next_getenv.load(std::memory_order_relaxed)(name);
}
