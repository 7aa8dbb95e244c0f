#include "lease/claims/ledger.h"

#include <algorithm>

namespace gpushim::lease {

namespace {

uint64_t sum_of(Span<Entry> entries, uid_t owner, std::optional<Kind> kind,
                std::optional<uint64_t> tag = {}) {
  uint64_t sum = 0;
  for (const Entry& entry : entries) {
    if (entry.owner == owner && (!kind || entry.claim.kind == *kind) &&
        (!tag || tag_of(entry.claim.id) == *tag))
      sum += entry.claim.share;
  }
  return sum;
}

// The tag of the subleases that lie within this claim.
std::optional<uint64_t> inner_tag(const Claim& claim) {
  if (claim.kind == Kind::hold) return tag_of(claim.id);
  const bool is_jobs = claim.kind == Kind::job || claim.kind == Kind::sublease || claim.kind == Kind::usage;
  return is_jobs ? std::optional(tag_within(claim.id)) : std::nullopt;
}

// What one user's claims on one GPU add up to. Some of them lie within others, and must not count twice: a
// sublease lies within the holds or the job that it was taken from, as far as those reach, and all else lies
// within the user's reservations. A sublease whose hold has ended therefore counts in full.
uint64_t load_of(Arena& arena, Span<Entry> claims, uid_t owner) {
  uint64_t within_holds = 0;
  List<uint64_t> tags(arena);
  for (const Entry& entry : claims) {
    const uint64_t tag = tag_of(entry.claim.id);
    if (entry.owner != owner || entry.claim.kind != Kind::sublease || contains(tags, tag)) continue;
    tags.push(tag);
    uint64_t room = 0;
    for (const Entry& outer : claims)
      room += outer.owner == owner && inner_tag(outer.claim) == tag ? outer.claim.share : 0;
    within_holds += std::min(room, sum_of(claims, owner, Kind::sublease, tag));
  }
  const uint64_t reserved = sum_of(claims, owner, Kind::reservation);
  return std::max(reserved, sum_of(claims, owner, {}) - reserved - within_holds);
}

}  // namespace

bool is_lease_of_other_user(const Entry& entry) {
  return entry.owner != sys::uid() && entry.owner != kUnknownOwner && entry.claim.kind != Kind::usage &&
         entry.claim.kind != Kind::released;
}

long Ledger::add(const Entry& entry) {
  if (entries_.size() == kMostClaims) return -E2BIG;
  entries_.push(entry);
  return arena_.exhausted() ? -ENOMEM : 0;
}

long Ledger::scan(Span<Uuid> gpus, bool only_with_keeper, Sweeper* sweeper) {
  // Sorted, since a search of thousands of claims for each of them would take seconds.
  const auto digest_of = [](const Claim& claim) {
    return hash_text(claim.uuid, claim.id) + claim.share * uint64_t{16} + static_cast<uint64_t>(claim.kind);
  };
  List<uint64_t> known(arena_);
  for (const Entry& entry : entries_) known.push(digest_of(entry.claim));
  std::sort(known.begin(), known.end());
  other_names_.clear();
  sys::Listing listing(arena_, directory_);
  while (const char* name = listing.next()) {
    const auto claim = parse_file_name(name);
    if (!claim) {
      if (has_prefix(name, kPrefix) || has_prefix(name, kLegacyPrefix))
        other_names_.push(arena_.concat(name));
      if (sweeper != nullptr) sweeper->sweep_other(directory_, name);
      continue;
    }
    if (!gpus.empty() && !claim->uuid.empty() && !contains(gpus, claim->uuid)) continue;
    if (only_with_keeper && !has_keeper(claim->kind)) continue;
    if (std::binary_search(known.begin(), known.end(), digest_of(*claim))) continue;
    const ProbedFile probe(directory_, name);
    if (probe.error() != 0) return probe.error();
    if (probe.alive()) {
      if (const long error = add({*claim, probe.owner(arena_), sys::nanoseconds(probe.status().st_mtim)}))
        return error;
    } else if (sweeper != nullptr && claim->kind != Kind::newer) {
      sweeper->sweep(probe);
    }
  }
  return arena_.exhausted() ? -ENOMEM : listing.error();
}

long Ledger::add_nameless(const Uuid& gpu) {
  // The kernel walks all of the directory's locks for each query, so only the gaps between the slots of
  // known leases are asked about.
  List<uint64_t> known(arena_);
  for (const Entry& entry : entries_) {
    const bool has_slot = entry.claim.kind != Kind::legacy && entry.claim.kind != Kind::newer;
    if (has_slot && entry.claim.uuid == gpu) known.push(slot_of(entry.claim.id));
  }
  std::sort(known.begin(), known.end());
  int64_t gap = 0;
  for (const uint64_t slot : known) {
    if (const long error = add_directory_locks(gpu, gap, static_cast<int64_t>(slot))) return error;
    gap = static_cast<int64_t>(slot) + 1;
  }
  return add_directory_locks(gpu, gap, 1 << kSlotBits);
}

// Linux names only one lock of a range, and not necessarily the lowest. So each one that is found divides the
// range, and both sides are asked about in turn.
// NOLINTNEXTLINE(misc-no-recursion): into the smaller half only, so at most kSlotBits deep
long Ledger::add_directory_locks(const Uuid& gpu, int64_t first_slot, int64_t end_slot) {
  const int64_t base = lock_start(gpu, 0);
  while (first_slot < end_slot) {
    const struct flock found =
        find_lock(directory_, base + (first_slot << kShareBits), (end_slot - first_slot) << kShareBits);
    if (found.l_type == F_UNLCK) break;
    const bool is_lease =
        found.l_len > 0 && found.l_len <= kWholeGpu && found.l_start % (1 << kShareBits) == 0;
    if (!is_lease)
      return add({{Kind::blanket, static_cast<uint64_t>(first_slot), kWholeGpu, gpu},
                  kUnknownOwner,
                  0,
                  found.l_pid});
    const int64_t slot = (found.l_start - base) >> kShareBits;
    const auto share = static_cast<uint32_t>(found.l_len);
    const bool is_recognised = recognised_ != 0 && slot_of(recognised_) == slot;
    if (const long error =
            add(is_recognised ? Entry{{Kind::job, recognised_, share, gpu}, sys::uid()}
                              : Entry{{Kind::nameless, static_cast<uint64_t>(slot), share, gpu}}))
      return error;
    const bool left_is_smaller = slot - first_slot < end_slot - slot;
    const long error = left_is_smaller ? add_directory_locks(gpu, std::exchange(first_slot, slot + 1), slot)
                                       : add_directory_locks(gpu, slot + 1, std::exchange(end_slot, slot));
    if (error != 0) return error;
  }
  return 0;
}

long Ledger::add_claims_and_locks_on(Span<Uuid> gpus) {
  long error = add_claims_on(gpus);
  for (size_t i = 0; error == 0 && i < gpus.size(); ++i) error = add_nameless(gpus[i]);
  return error;
}

long Ledger::add_everything_on(Span<PoolEntry> pool) {
  long error = add_all();
  for (size_t i = 0; error == 0 && i < pool.size(); ++i) {
    add_legacy(*pool[i].gpu);
    error = add_nameless(pool[i].gpu->uuid);
  }
  return error;
}

void Ledger::add_legacy(const Gpu& gpu) {
  struct stat status {};
  const auto name = legacy_name(gpu.index);
  if (contains(other_names_, name.view()) && sys::stat_link(directory_, name.c_str(), status) == 0 &&
      S_ISLNK(status.st_mode)) {
    entries_.push({{Kind::legacy, 0, kWholeGpu, gpu.uuid}, status.st_uid, sys::nanoseconds(status.st_mtim)});
  }
}

uint64_t Ledger::load_with(const Uuid& gpu, const Entry& extra, Usage usage) const {
  List<Entry> claims(arena_);
  claims.push(extra);
  for (const Entry& entry : entries_) {
    const Claim& claim = entry.claim;
    const bool is_extra = claim.kind == Kind::nameless ? slot_of(claim.id) == slot_of(extra.claim.id)
                                                       : claim.id == extra.claim.id;
    const bool counts = claim.kind != Kind::released && (usage == Usage::counts || claim.kind != Kind::usage);
    // An id without lower bits is that of a claim that has yet to be made.
    if (claim.covers(gpu) && counts && (!is_extra || with_tag(extra.claim.id, 0) == 0)) claims.push(entry);
  }
  uint64_t total = 0;
  List<uid_t> owners(arena_);
  for (const Entry& entry : claims) {
    if (contains(owners, entry.owner)) continue;
    owners.push(entry.owner);
    total += load_of(arena_, claims, entry.owner);
  }
  return total;
}

bool Ledger::has_orphans(const Uuid& gpu, uid_t owner, uint64_t tag) const {
  List<Entry> claims(arena_);
  for (const Entry& entry : entries_) {
    if (entry.claim.uuid == gpu) claims.push(entry);
  }
  return sum_of(claims, owner, Kind::sublease, tag) > sum_of(claims, owner, Kind::hold, tag);
}

uint64_t Ledger::held_by(uid_t owner, const Uuid& gpu, bool with_symlinks) const {
  List<Entry> claims(arena_);
  for (const Entry& entry : entries_) {
    const Kind kind = entry.claim.kind;
    if (entry.claim.covers(gpu) && kind != Kind::released && (with_symlinks || kind != Kind::legacy))
      claims.push(entry);
  }
  return std::min<uint64_t>(load_of(arena_, claims, owner), kWholeGpu);
}

uint64_t Ledger::held_by(uid_t owner) const {
  uint64_t total = 0;
  List<Uuid> counted(arena_);
  for (const Entry& entry : entries_) {
    if (entry.owner != owner || contains(counted, entry.claim.uuid)) continue;
    counted.push(entry.claim.uuid);
    total += held_by(owner, entry.claim.uuid, false);
  }
  return total;
}

Details Ledger::details_of(const Entry& entry) const {
  return ProbedFile(directory_, file_name(entry.claim).c_str()).details(arena_);
}

}  // namespace gpushim::lease
