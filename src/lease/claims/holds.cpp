#include "lease/claims/holds.h"

#include "lease/claims/ledger.h"

namespace gpushim::lease {
namespace {

// The same process has the same tag, so that its holds can be found when a full file system has left their
// files empty.
uint64_t tag_for(int pid, const ProcessStatus& status) {
  return tag_of(hash_text(Text<72>() << pid << ' ' << pid_namespace() << ' ' << status.start_time));
}

// Reads this user's holds, and then walks from the process up through its ancestors. A hold belongs to an
// ancestor if its file names that pid, or, where the file is empty, if it has the tag that the ancestor would
// give.
Holds read_holds(Arena& arena, const Directory& directory, Span<PoolEntry> pool, int pid) {
  const Span<Uuid> uuids = uuids_of(arena, pool);
  Ledger ledger(arena, directory.fd());
  List<Entry> entries(arena);
  List<Details> holders(arena);
  ledger.add_holds_and_reservations();
  for (const Entry& entry : ledger) {
    if (entry.owner != sys::uid()) continue;
    entries.push(entry);
    holders.push(ledger.details_of(entry));
  }
  Holds holds;
  List<int> positions(arena);
  for (int ancestor = pid; ancestor > 0 && !holders.empty();) {
    const ProcessStatus status = process_status(ancestor);
    for (size_t i = 0; i < std::min(entries.size(), holders.size()); ++i) {
      const Claim& claim = entries[i].claim;
      const bool is_for_ancestor =
          holders[i].pid == 0 ? tag_of(claim.id) == tag_for(ancestor, status)
                              : holders[i].pid == ancestor && holders[i].pid_namespace == pid_namespace();
      if (!is_for_ancestor) continue;
      if (claim.kind == Kind::hold && !std::exchange(holds.has_any, true)) {
        holds.tag = tag_of(claim.id);
        holds.holder = ancestor;
      }
      const int position = index_of(uuids, claim.uuid);
      if (position < 0) continue;
      holds.keep_numbering |= holders[i].keeps_numbering;
      if (claim.kind != Kind::hold || contains(positions, position)) continue;
      if (positions.empty()) holds.tag = tag_of(claim.id);
      if (tag_of(claim.id) != holds.tag) continue;
      positions.push(position);
      holds.share = std::min(holds.share, claim.share);
    }
    ancestor = status.parent;
  }
  std::sort(positions.begin(), positions.end());
  holds.positions = positions;
  return holds;
}

}  // namespace

Holds find_holds(Arena& arena, const Directory& directory, Span<PoolEntry> pool, int pid) {
  Holds holds = read_holds(arena, directory, pool, pid);
  if (!holds.has_any) holds.tag = tag_for(pid, process_status(pid));
  return holds;
}

Span<int> find_held_positions(Arena& arena, const Directory& directory, Span<PoolEntry> pool, int pid) {
  return read_holds(arena, directory, pool, pid).positions;
}

}  // namespace gpushim::lease
