// What this process has been given, for the C API and for later bindings. A snapshot never changes and is
// never freed, so any thread may read it without a lock.
#pragma once

#include "decide/bind_loop.h"

namespace gpushim::session {

// Its texts end in a NUL.
struct Snapshot {
  Outcome outcome = Outcome::deferred;
  const Vendor* vendor = nullptr;  // once it is assigned
  bool is_busy = false;
  bool minds_late_list = false;  // a list that is written under the running driver is worth a warning
  int rank = -1;
  int count = 0;
  int first_device = 0;
  string_view reason = "";
  string_view error = "";
  string_view visible = "";
  string_view list = "";  // that, as it is in the vendor's `list_variable`
  // "GPU-..." by device number, each with a NUL; nothing for a GPU that is unknown or not assigned.
  string_view uuids = "";
  string_view saved = "";  // for a program that clears its environment

  bool operator==(const Snapshot&) const = default;
};

const Snapshot& snapshot();

// The caller holds the Lock. A refusal is printed, unless it is the same as the last: programs retry.
void remember(Arena& arena, const Binding& binding);
void remember_refusal(Arena& arena, const Assignment& refusal);
// Memory that lasts as long as the process. The caller holds the Lock.
Arena& lasting_arena();

// After remember(): `seen` is the UUIDs that the driver shows for the assigned GPUs.
void remember_identity(Arena& arena, const Binding& binding, Span<Uuid> seen);

}  // namespace gpushim::session
