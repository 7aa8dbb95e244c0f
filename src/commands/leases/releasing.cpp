#include "commands/leases/releasing.h"

#include <fmt/format.h>
#include <unistd.h>

#include "commands/leases/occupancy.h"
#include "lease/claims/obstacles.h"
#include "node/system/process.h"

namespace gpushim::cli {
namespace {

using lease::Kind;

constexpr int kOfOtherProcess = 2;
constexpr int kOfOtherUser = 3;
constexpr int kNever = 4;

// Lower is better; nothing for a lease that `release` may not end.
std::optional<int> release_order(const lease::Ledger& ledger, const lease::Entry& entry,
                                 std::optional<int> pid) {
  const Kind kind = entry.claim.kind;
  if (entry.owner != sys::uid())
    return sys::uid() == 0 && kind == Kind::reservation && !pid ? std::optional(kOfOtherUser) : std::nullopt;
  if (kind == Kind::reservation || kind == Kind::legacy) return pid ? std::nullopt : std::optional(1);
  if (kind != Kind::hold) return {};
  const lease::Details holder = ledger.details_of(entry);
  const bool is_near = holder.pid_namespace == pid_namespace();
  if (pid) return is_near && holder.pid == *pid ? std::optional(0) : std::nullopt;
  return is_near && is_in_lineage(holder.pid, getpid()) ? 0 : kOfOtherProcess;
}

const lease::Entry& find_releasable(const lease::Ledger& ledger, const PoolEntry& gpu, std::optional<int> pid,
                                    std::optional<uint64_t> id) {
  const lease::Entry* best = nullptr;
  const lease::Entry* other = nullptr;
  int best_order = kNever;
  int count_by_order[kNever + 1] = {};
  for (const lease::Entry& entry : ledger) {
    if (entry.claim.uuid != gpu.gpu->uuid || entry.claim.kind == Kind::released ||
        (id && entry.claim.id != id))
      continue;
    const int order = release_order(ledger, entry, pid).value_or(kNever);
    if (order == kNever) other = &entry;
    ++count_by_order[order];
    if (order < best_order) std::tie(best, best_order) = std::pair(&entry, order);
  }
  if (best_order == kOfOtherUser && count_by_order[best_order] > 1) {
    throw Failure(fmt::format("GPU {} has several reservations; give the id that 'gpushim status' shows",
                              gpu.spelling));
  }
  if (best_order == kOfOtherProcess && count_by_order[best_order] > 1) {
    throw Failure(
        fmt::format("GPU {} is held for several of your processes; name one with --pid", gpu.spelling));
  }
  if (best != nullptr) return *best;
  if (other == nullptr)
    throw Failure(fmt::format("GPU {} is not held; see 'gpushim status'", gpu.spelling), kExitProblem);
  throw Failure(fmt::format("GPU {} is held by {}, not by an 'acquire' of yours; {}", gpu.spelling,
                            lease::describe_holder(arena(), ledger, *other),
                            other->owner == sys::uid()               ? "a job's lease ends with the job"
                            : other->claim.kind == Kind::reservation ? "only its owner or root can end that"
                                                                     : "only its owner can end that"),
                kExitProblem);
}

// A holder that has used the GPU itself has a sublease too, which would last as long as it does. If it is the
// one that releases the hold, it is done with both.
void release_holders_own_use(const OwnPool& own, const lease::Ledger& ledger, const lease::Claim& hold,
                             int holder) {
  if (!is_in_lineage(holder, getpid())) return;
  for (const lease::Entry& entry : ledger) {
    const lease::Claim& claim = entry.claim;
    if (claim.kind == Kind::sublease && claim.uuid == hold.uuid &&
        lease::tag_of(claim.id) == lease::tag_of(hold.id) && ledger.details_of(entry).pid == holder) {
      mark_released(own.directory, claim);
    }
  }
}

void release(const OwnPool& own, Span<int> positions, std::optional<int> pid, std::optional<uint64_t> id) {
  const int directory = own.directory.fd();
  if (const long error = own.directory.check_writable()) fail(own.directory.describe_failure(arena(), error));
  lease::Ledger ledger(arena(), directory);
  lease::Sweeper sweeper;
  long error = ledger.add_all(&sweeper);
  if (error == 0) error = ledger.add_everything_on(own.facts.pool.entries);
  std::vector<const lease::Entry*> entries;
  for (const int position : positions)
    entries.push_back(&find_releasable(ledger, own.facts.pool[position], pid, id));
  // Read now, since a lease's details go with its last name.
  std::vector<int> holders;
  holders.reserve(entries.size());
  for (const lease::Entry* entry : entries)
    holders.push_back(entry->claim.kind == Kind::hold ? ledger.details_of(*entry).pid : 0);
  for (size_t i = 0; error == 0 && i < entries.size(); ++i) {
    const lease::Entry& entry = *entries[i];
    error = entry.claim.kind == Kind::legacy
                ? sys::unlink(directory, lease::legacy_name(own.facts.pool[positions[i]].gpu->index).c_str())
                : mark_released(own.directory, entry.claim);
    if (error == 0 && holders[i] != 0) release_holders_own_use(own, ledger, entry.claim, holders[i]);
  }
  if (error != 0)
    throw Failure(
        fmt::format("cannot release in '{}': {}", own.directory.path, describe_error(error).view()));
}

}  // namespace

long mark_released(const lease::Directory& directory, const lease::Claim& claim) {
  lease::Claim released = claim;
  released.kind = Kind::released;
  return sys::rename(directory.fd(), file_name(claim).c_str(), file_name(released).c_str());
}

void release_positions(const OwnPool& own, Span<int> positions, std::optional<int> pid) {
  release(own, positions, pid, {});
}

bool release_by_id(const OwnPool& own, string_view id) {
  const Occupancy occupancy = read_occupancy(arena(), own);
  List<int> positions(arena());
  std::optional<uint64_t> whole_id;
  for (int position = 0; position < count_of(occupancy.gpus); ++position) {
    for (const LeaseReport& lease : occupancy.gpus[position].leases) {
      if (!lease.uid || !equals_ignoring_case(id, shown_id(lease.claim.id, lease.details))) continue;
      whole_id = lease.claim.id;
      positions.push(position);
    }
  }
  if (whole_id) release(own, positions, {}, whole_id);
  return whole_id.has_value();
}

}  // namespace gpushim::cli
