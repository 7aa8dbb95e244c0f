#include "bind/saved_descriptor.h"

#include "base/sys.h"
#include "bind/environ.h"
#include "known/saved_text.h"
#include "known/vendors/table.h"
#include "model/saved_assignment.h"
#include "model/vendor.h"

namespace gpushim {
namespace {

constexpr int kDescriptor = 895;  // just below those of leases
constexpr string_view kHeading = "gpushim record 1\n";
constexpr size_t kLongestText = 64 << 10;

constexpr int kGetSeals = 1034;  // glibc 2.17 predates the name

// Only files in memory have seals, so nothing else of the host's is ever read.
bool is_file_in_memory() { return sys::call(SYS_fcntl, kDescriptor, kGetSeals) >= 0; }

}  // namespace

void pass_saved_by_descriptor(Arena& arena, string_view saved, string_view seen) {
  static bool is_ours = false;
  const sys::Fd file = sys::make_file_in_memory("gpushim-record");
  if (sys::write(file.get(), arena.concat(kHeading, hash_text(seen), '\n', saved)) < 0) return;
  if (is_ours && is_file_in_memory()) sys::call(SYS_close, kDescriptor);
  sys::Fd copy(sys::call(SYS_fcntl, file.get(), F_DUPFD, kDescriptor));
  is_ours = copy.get() == kDescriptor;
  if (is_ours) copy.release();
}

void take_saved_from_descriptor() {
  if (!is_file_in_memory()) return;
  sys::Scratch arena;
  auto* buffer = static_cast<char*>(arena.take(kLongestText));
  string_view text(buffer, std::max(0L, sys::call(SYS_pread64, kDescriptor, buffer, kLongestText, 0)));
  if (!has_prefix(text, kHeading)) return;
  sys::call(SYS_close, kDescriptor);
  text = skip(text, kHeading.size());
  const auto seen = parse_number(take_until(text, '\n'));
  const std::optional<SavedAssignment> saved = parse_saved(arena, text);
  if (!saved) return;
  const Vendor& vendor = default_vendor();
  List<Change> changes(arena);
  changes.push({kAssignmentVariable, text});
  // Another vendor's variables are written from the saved assignment when the process is bound.
  if (saved->vendor_tag != vendor.saved_tag)
    return static_cast<void>(write_environment(arena, changes, true));
  // Any other list is one that the parent wrote for this child.
  if (seen == hash_text(current_environment()[vendor.list_variable]))
    changes.push({vendor.list_variable, saved->visible});
  if (saved->pci_order) changes.push({vendor.order_variable, vendor.bus_order});
  write_environment(arena, changes, true);
}

}  // namespace gpushim
