#include "bind/environ.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "base/sys.h"

namespace gpushim {
namespace {

// Zeroed memory that gpushim never frees.
//
// A running program may take the environment for its own, and free or reallocate its parts, as Perl does. So
// once the program has started, the memory comes from its heap. At load it need not, because every program
// knows that its first environment is not on the heap, and its allocator may not be ready.
class Allocator {
 public:
  explicit Allocator(bool from_heap) : from_heap_(from_heap) {}

  void* take(size_t size) const {
    // At this size, all of the library's static data just fits in one page. A second page would need a
    // mapping of its own, which slows every process's start.
    alignas(8) static char spare[1536];
    static size_t used = 0;
    if (from_heap_) return keep_reachable(std::calloc(size, 1));
    size = (size + 7) / 8 * 8;
    if (used + size <= sizeof spare) return spare + std::exchange(used, used + size);
    return sys::map_pages(size);
  }

  char* entry(string_view name, string_view value) const {
    auto* text = static_cast<char*>(take(name.size() + value.size() + 2));
    if (text == nullptr) return nullptr;
    std::memcpy(text, name.data(), name.size());
    text[name.size()] = '=';
    if (!value.empty()) std::memcpy(text + name.size() + 1, value.data(), value.size());
    text[name.size() + 1 + value.size()] = '\0';
    return text;
  }

 private:
  // Otherwise a leak checker would fail the host once it has replaced a variable. A binding takes about five
  // blocks.
  static void* keep_reachable(void* block) {
    static void* volatile latest[64];
    static size_t count = 0;
    latest[count++ % std::size(latest)] = block;
    return block;
  }

  bool from_heap_;
};

std::atomic<char***> mirror;

char** live_entries() { return __atomic_load_n(&environ, __ATOMIC_ACQUIRE); }

// Copies the array, but not its text, until two passes agree. The copy has no null at its end.
List<char*> copy_entries(Arena& arena) {
  List<char*> copy(arena);
  for (bool changed = true; changed && !arena.exhausted();) {
    char** const live = live_entries();
    changed = false;
    size_t count = 0;
    for (; char* const entry = live != nullptr ? entry_in(live + count) : nullptr; ++count) {
      if (count >= copy.size()) copy.push(nullptr);
      changed |= count < copy.size() && std::exchange(copy[count], entry) != entry;
    }
    changed |= count != copy.size();
    copy.resize(count);
  }
  return copy;
}

// What the live environment has for one variable.
struct Lookup {
  bool present = false;
  char** outdated_slot = nullptr;
  char* outdated_entry = nullptr;
};

Lookup look_for(const Change& change) {
  Lookup seen;
  char** const live = live_entries();
  for (size_t i = 0; live != nullptr; ++i) {
    char* const entry = entry_in(live + i);
    if (entry == nullptr) break;
    const char* value = entry[0] == change.name[0] ? value_in(entry, change.name) : nullptr;
    if (value == nullptr) continue;
    seen.present = true;
    if (!change.value || *change.value == value) continue;
    seen.outdated_slot = live + i;
    seen.outdated_entry = entry;
  }
  return seen;
}

// Swaps in a new array, in which the changes have been made.
bool add_and_remove(Arena& arena, Span<Change> changes, const Allocator& allocator) {
  List<char*> added(arena);
  for (const Change& change : changes) {
    if (change.value) added.push(allocator.entry(change.name, *change.value));
  }
  const List<char*> entries = copy_entries(arena);
  auto** const array =
      static_cast<char**>(allocator.take((entries.size() + added.size() + 1) * sizeof(char*)));
  if (array == nullptr || contains(added, nullptr) || arena.exhausted()) return false;
  char** end = array;
  for (char* entry : entries) {
    bool stays = true;
    for (const Change& change : changes)
      stays &= entry[0] != change.name[0] || value_in(entry, change.name) == nullptr;
    if (stays) *end++ = entry;
  }
  for (char* entry : added) *end++ = entry;
  *end = nullptr;
  __atomic_store_n(&environ, array, __ATOMIC_RELEASE);
  return true;
}

}  // namespace

Environment current_environment() { return Environment(live_entries()); }

// The text is copied too: musl, Perl and Python before 3.9 free an entry that they replace.
Environment copy_environment(Arena& arena) {
  List<const char*> copy(arena);
  for (const char* entry : copy_entries(arena)) copy.push(arena.concat(entry).data());
  copy.push(nullptr);
  return Environment(arena.exhausted() ? nullptr : copy.begin());
}

bool write_environment(Arena& arena, Span<Change> changes, bool at_load) {
  const Allocator allocator(!at_load);
  List<Change> left(arena);
  Lookup seen;
  for (const Change& change : changes) {
    // Values are replaced in place where they can be: Go reads the original array and ignores `environ`.
    for (seen = look_for(change); seen.outdated_slot != nullptr; seen = look_for(change)) {
      char* const replacement = allocator.entry(change.name, change.value.value_or(""));
      if (replacement == nullptr) return false;
      // An unsetenv may have moved another variable into the slot.
      __atomic_compare_exchange_n(seen.outdated_slot, &seen.outdated_entry, replacement, false,
                                  __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    }
    if (seen.present != change.value.has_value()) left.push(change);
  }
  if (!left.empty() && !add_and_remove(arena, left, allocator)) return false;
  if (char*** other = mirror) *other = live_entries();
  return true;
}

void mirror_environment_to(char*** other) { mirror = other; }

}  // namespace gpushim
