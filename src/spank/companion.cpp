// lib/gpushim/asan_defaults.so, which the plugin preloads after the library. It keeps that preload out of
// containers, and its name in LD_PRELOAD tells the library that the plugin has brought it.
#include <algorithm>
#include <cstring>

#include "spank/container_engines.h"

namespace gpushim::spank {
namespace {

// Some engines are scripts.
bool runs_container_engine(int count, char** arguments) {
  if (count < 1) return false;
  const string_view name = base_name(arguments[0]);
  const bool is_interpreter = name == "sh" || name == "bash" || has_prefix(name, "python");
  return is_container_engine(is_interpreter && count > 1 ? base_name(arguments[1]) : name);
}

// In place, because programs in Go read the environment that they were started with.
void drop_own_libraries(char* list) {
  char* end = list;
  for (string_view rest = list; !rest.empty();) {
    const string_view entry = head(rest, rest.find_first_of(": "));
    rest = skip(rest, entry.size() + 1);
    const string_view name = base_name(entry);
    if (name == GPUSHIM_LIBRARY_NAME || name == GPUSHIM_ASAN_DEFAULTS_NAME) continue;
    if (end != list) *end++ = ':';
    std::memmove(end, entry.data(), entry.size());
    end += entry.size();
  }
  std::memset(end, 0, std::strlen(end));
}

// The plugin sees only the program that Slurm starts, and an engine is often started by a script or by
// mpirun. The library still narrows the rank's list as it loads into the engine, and the container inherits
// that.
__attribute__((constructor)) void stay_out_of_containers(int count, char** arguments, char** environment) {
  constexpr string_view kPreloads = "LD_PRELOAD=";
  if (!runs_container_engine(count, arguments)) return;
  for (; *environment != nullptr; ++environment) {
    if (has_prefix(*environment, kPreloads)) drop_own_libraries(*environment + kPreloads.size());
  }
}

}  // namespace
}  // namespace gpushim::spank
