#include "exec/program_vendor.h"

#include <elf.h>
#include <unistd.h>

#include "base/sys.h"
#include "exec/target.h"
#include "known/vendors/table.h"
#include "node/system/helper.h"

namespace gpushim::cli {
namespace {

// A command line may name thousands of files, and its programs come early.
constexpr size_t kMostPrograms = 8;

void add_packages(Arena& arena, string_view python, List<string_view>& names) {
  const sys::Fd libraries = sys::open(arena.concat(directory_name(python), "/../lib").data(), O_DIRECTORY);
  sys::Listing releases(arena, libraries.get());
  while (const char* release = releases.next()) {
    if (!has_prefix(release, "python3")) continue;
    const sys::Fd site =
        sys::open(arena.concat(release, "/site-packages").data(), O_DIRECTORY, libraries.get());
    sys::Listing packages(arena, site.get());
    while (const char* package = packages.next()) names.push(arena.concat(package));
  }
}

// Adds the names of its libraries, or of its interpreter's packages.
void add_dependencies(Arena& arena, const Context& context, Path program, List<string_view>& names) {
  char buffer[256];
  const string_view start = sys::read_file(program.c_str(), buffer);
  if (const Shebang script = parse_shebang(start); !script.interpreter.empty())
    program = find_program(base_name(script.interpreter) == "env" ? script.argument : script.interpreter);
  if (has_prefix(base_name(program), "python")) return add_packages(arena, program, names);
  if (!has_prefix(start, ELFMAG) || !inspect_target(program).preloadable) return;
  // Not the loader that the file names, because a file that is only an argument must not choose what runs.
  const char* const arguments[] = {kDynamicLoader, "--list", program.c_str(), nullptr};
  const Change tolerates_missing{"LD_TRACE_LOADED_OBJECTS", "1"};
  for (string_view lines = run_helper(arena, arguments, context.environment, {&tolerates_missing, 1});
       !lines.empty();) {
    string_view line = trim(take_until(lines, '\n'));
    names.push(base_name(take_until(line, ' ')));
  }
}

bool shows_runtime(const Vendor& vendor, string_view name) {
  for (string_view signs = vendor.runtime_signs; !signs.empty();) {
    if (has_part(name, take_until(signs, ' '))) return true;
  }
  return false;
}

}  // namespace

const Vendor* vendor_of_command(Arena& arena, const Context& context) {
  List<string_view> names(arena);
  size_t programs = 0;
  for (const char* argument : context.program.words) {
    // A shell gets a whole command as one word.
    for (string_view words = argument; !words.empty() && programs < kMostPrograms;) {
      const Path program = find_program(take_until(words, ' '));
      if (access(program.c_str(), X_OK) != 0) continue;
      ++programs;
      add_dependencies(arena, context, program, names);
    }
  }
  List<const Vendor*> found(arena);
  for (const Vendor* vendor : vendors()) {
    if (std::ranges::any_of(names, [&](string_view name) { return shows_runtime(*vendor, name); }))
      found.push(vendor);
  }
  return found.size() == 1 ? found[0] : nullptr;
}

}  // namespace gpushim::cli
