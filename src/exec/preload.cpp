#include "exec/preload.h"

#include <unistd.h>

#include "bind/environ.h"

namespace gpushim::cli {
namespace {

constexpr Message kNoLibrary{"no-library", "the library is missing at '{}'",
                             "keep gpushim's bin and lib directories together"};
constexpr Message kColonInPath{
    "colon-in-path", "the loader cannot preload from '{}', which has a colon, or a space and a semicolon",
    "move gpushim to another directory"};
constexpr Message kListFull{"variable-too-long", "{} is too long to add to", "shorten it"};
constexpr size_t kLongestVariable = 131000;  // about the kernel's limit

// Inserts an entry into a list with colons between, after its first `offset` characters.
Diagnostic insert_entry(Arena& arena, List<Change>& changes, string_view name, size_t offset,
                        string_view entry) {
  const string_view old = current_environment()[name];
  TextBuilder list(arena);
  (list << head(old, offset)).separate(":") << entry;
  if (offset < old.size()) list << (offset == 0 ? ":" : "") << skip(old, offset);
  if (list.view().size() > kLongestVariable) return diagnose(arena, kListFull, {name});
  changes.push({name, list.view()});
  return {};
}

// The main library goes first, so that no other hook of dlsym can skip it. Only a sanitizer's runtime goes
// before it, because that insists.
Diagnostic add_library(Arena& arena, List<Change>& changes, string_view name) {
  const string_view preloads = current_environment()["LD_PRELOAD"];
  if (has_part(preloads, head(name, name.find(".so") + 3))) return {};
  const string_view first = head(preloads, preloads.find_first_of(" :"));
  const bool is_sanitizer = has_part(first, "san.so") || has_part(first, "libclang_rt.");
  const size_t offset = name != kLibraryName ? preloads.size() : is_sanitizer ? first.size() : 0;

  const Path library = library_file(name);
  if (access(library.c_str(), R_OK) != 0) return diagnose(arena, kNoLibrary, {library});
  const bool has_space = has_part(library, " ");
  if (has_part(library, ":") || (has_space && has_part(library, ";")))
    return diagnose(arena, kColonInPath, {library});
  if (!has_space) return insert_entry(arena, changes, "LD_PRELOAD", offset, library);
  // LD_PRELOAD splits at spaces, and LD_LIBRARY_PATH does not.
  if (const Diagnostic error = insert_entry(arena, changes, "LD_LIBRARY_PATH", 0, directory_name(library)))
    return error;
  return insert_entry(arena, changes, "LD_PRELOAD", offset, name);
}

}  // namespace

Result<Span<Change>> changes_to_preload(Arena& arena, const Target& target) {
  List<Change> changes(arena);
  Diagnostic error = target.rejects_preload ? Diagnostic() : add_library(arena, changes, kLibraryName);
  // The library gives this option too, but a program's own defaults would hide that.
  if (!error && !has_part(current_environment()["ASAN_OPTIONS"], "verify_asan_link_order"))
    error = insert_entry(arena, changes, "ASAN_OPTIONS", 0, "verify_asan_link_order=0");
  if (error) return error;
  return Span<Change>(changes);
}

Result<Span<Change>> changes_to_limit_memory(Arena& arena) {
  List<Change> changes(arena);
  if (const Diagnostic error = add_library(arena, changes, kMemoryLibraryName)) return error;
  return Span<Change>(changes);
}

}  // namespace gpushim::cli
