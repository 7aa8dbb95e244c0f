#include "lease/claims/usage.h"

#include "lease/claims/obstacles.h"

namespace gpushim::lease {
namespace {

// A usage id is 20 bits of the launch, 12 of the rank, 16 of the assignment, and 16 more of the launch. Those
// last bits are its slot, so the ranks of a launch never take each other's directory locks for a stranger's.
constexpr uint64_t kLaunchBits = 0xfffff000'0000ffff;
constexpr uint64_t kRankBits = 0x00000fff'00000000;

bool is_other_rank_of_launch(uint64_t id, uint64_t own_id) {
  return ((id ^ own_id) & kLaunchBits) == 0 && ((id ^ own_id) & kRankBits) != 0;
}

// Another process's claim in passing may collide with a join, and a sweep may get in its way, so it is tried
// a few times.
template <typename Verify>
long join(const Directory& directory, const Claim& claim, Span<Uuid> gpus, const Details& details,
          Lease& lease, Verify verify) {
  long result = directory.file ? -EAGAIN : directory.fd();
  for (int attempt = 0; attempt < 5 && (result == -EAGAIN || result == -EBUSY); ++attempt) {
    if (attempt > 0) sys::sleep(2 * sys::kMillisecond);
    lease.withdraw();
    result = lease.join(directory.fd(), claim, gpus, details);
    if (result == 0) result = verify();
  }
  return result;
}

string_view find_rival(Arena& arena, const Ledger& ledger, uint64_t own_id, bool may_overlap) {
  for (const Entry& entry : ledger) {
    const Kind kind = entry.claim.kind;
    if (entry.claim.id == own_id || kind == Kind::released || kind == Kind::nameless) continue;
    const bool is_expected = kind == Kind::usage
                                 ? may_overlap || is_other_rank_of_launch(entry.claim.id, own_id)
                                 : kind != Kind::job && kind != Kind::sublease;
    if (entry.owner != sys::uid() || !is_expected) return describe_holder(arena, ledger, entry);
  }
  return {};
}

// A claim also lacks a name for a moment while it is made or ends, so one counts only if it stays that way.
string_view find_deleted_lease(Arena& arena, const Directory& directory, uint64_t own_id, Span<Uuid> gpus) {
  constexpr int kLooks = 4;
  for (int look = 1;; ++look) {
    Ledger ledger(arena, directory.fd());
    ledger.add_claims_and_locks_on(gpus);
    const Entry* nameless = std::find_if(ledger.begin(), ledger.end(), [&](const Entry& entry) {
      return entry.claim.kind == Kind::nameless && slot_of(entry.claim.id) != slot_of(own_id);
    });
    if (nameless == ledger.end()) return {};
    if (look == kLooks) return describe_holder(arena, ledger, *nameless);
    sys::sleep(10 * sys::kMillisecond);
  }
}

}  // namespace

Rejoined rejoin(Arena& arena, const Directory& directory, const Claim& claim, Span<Uuid> gpus,
                const Details& details, Lease& lease) {
  Ledger ledger(arena, directory.fd());
  const long result = join(directory, claim, gpus, details, lease, [&]() -> long {
    if (lease.was_alive() || claim.kind == Kind::usage) return 0;
    ledger.clear();
    if (const long error = ledger.add_claims_and_locks_on(gpus)) return error;
    // A rank that has piled onto a leased GPU does not end the lease.
    const auto is_overbooked = [&](const Uuid& gpu) {
      return ledger.load_with(gpu, {claim, sys::uid()}, Usage::is_ignored) > kWholeGpu;
    };
    return std::any_of(gpus.begin(), gpus.end(), is_overbooked) ? -EBUSY : 0;
  });
  const string_view rival = result == -EBUSY ? find_rival(arena, ledger, claim.id, true) : "";
  return {result, rival.empty() ? "another job" : rival};
}

uint64_t usage_id(uint64_t launch, int rank, uint64_t assignment) {
  return (launch & kLaunchBits) | (static_cast<uint64_t>(rank) << 32 & kRankBits) |
         (assignment & ~kLaunchBits & ~kRankBits);
}

void note_usage(Arena& arena, const Directory& directory, uint64_t id, Span<Uuid> gpus,
                const Details& details) {
  Lease usage(arena);
  if (join(directory, {Kind::usage, id, kWholeGpu, {}}, gpus, details, usage, [] { return 0; }) != 0) return;
  usage.pin();
  usage.leave_to_process(false);
}

void sweep_claims_on(Arena& arena, const Directory& directory, Span<Uuid> gpus) {
  Sweeper sweeper;
  Ledger(arena, directory.fd()).add_claims_on(gpus, &sweeper);
}

string_view find_other_users_lease(Arena& arena, const Directory& directory, Span<Uuid> gpus) {
  Ledger ledger(arena, directory.fd());
  ledger.add_claims_on(gpus);
  const Entry* lease = std::ranges::find_if(ledger, is_lease_of_other_user);
  return lease != ledger.end() ? describe_holder(arena, ledger, *lease) : "";
}

string_view find_rival_of_rank(Arena& arena, const Directory& directory, uint64_t id, Span<Gpu> gpus,
                               bool may_overlap) {
  List<Uuid> uuids(arena);
  for (const Gpu& gpu : gpus) uuids.push(gpu.uuid);
  Ledger ledger(arena, directory.fd());
  Sweeper sweeper;
  if (ledger.add_claims_on(uuids, &sweeper) != 0) return {};
  for (const Gpu& gpu : gpus) {
    if (gpu.index >= 0) ledger.add_legacy(gpu);
  }
  const string_view rival = find_rival(arena, ledger, id, may_overlap);
  return rival.empty() ? find_deleted_lease(arena, directory, id, uuids) : rival;
}

}  // namespace gpushim::lease
