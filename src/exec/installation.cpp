#include "exec/installation.h"

#include "base/loader.h"
#include "base/sys.h"

namespace gpushim {
namespace cli {
namespace {

// Follows `relative` from `directory`, which has no symbolic link in it.
Path follow(string_view directory, string_view relative, string_view name) {
  for (; has_prefix(relative, "../"); relative = skip(relative, 3)) directory = directory_name(directory);
  Path path(directory);
  if (!relative.empty()) path << '/' << relative;
  return path << '/' << name;
}

// Where this executable is: bin/gpushim, or one of the programs in lib/gpushim.
struct OwnLocation {
  char buffer[4096];
  string_view directory;
  bool in_library_directory = false;

  OwnLocation() {
    const long length = sys::call(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", buffer, sizeof buffer);
    const string_view path(buffer, length > 0 ? length : 0);
    directory = directory_name(path);
    in_library_directory = has_suffix(path, kExecProgram) || has_suffix(path, kCommandsProgram);
    if (in_library_directory) directory = directory_name(directory);
  }
};

}  // namespace

Path library_file(string_view name) {
  const OwnLocation place;
  return follow(place.directory, place.in_library_directory ? "" : GPUSHIM_BIN_TO_LIB, name);
}

Path program_file(string_view name) {
  const OwnLocation place;
  return follow(place.directory, place.in_library_directory ? GPUSHIM_LIB_TO_BIN : "", name);
}

}  // namespace cli

string_view loader::own_library(Arena& arena) { return arena.concat(cli::library_file(cli::kLibraryName)); }

}  // namespace gpushim
