// The live claims in a lease directory, as read at one time.
#pragma once

#include <sys/types.h>

#include "lease/claims/sweeping.h"
#include "model/pool.h"

namespace gpushim::lease {

struct Entry {
  Claim claim;
  uid_t owner = kUnknownOwner;
  int64_t since = 0;  // Unix time, in nanoseconds
  int locker = 0;     // for a blanket lock: its process, if the kernel says
};

// As opposed to a rank's usage, and to a claim whose owner nobody can tell.
bool is_lease_of_other_user(const Entry& entry);

constexpr size_t kMostClaims = 32768;

// Whether ranks' usage is counted as a claim.
enum class Usage { counts, is_ignored };

// Functions that can fail return 0 or -errno.
class Ledger {
 public:
  // `directory` stays the caller's.
  Ledger(Arena& arena, int directory)
      : arena_(arena), directory_(directory), entries_(arena), other_names_(arena) {}

  // Each adds the live claims that are not here yet. Those that have ended since stay, which errs on the safe
  // side. With a `sweeper`, dead files are removed as they are met.
  long add_all(Sweeper* sweeper = nullptr) { return scan({}, false, sweeper); }
  long add_claims_on(Span<Uuid> gpus, Sweeper* sweeper = nullptr) { return scan(gpus, false, sweeper); }
  long add_holds_and_reservations() { return scan({}, true, nullptr); }
  // Adds the leases on one GPU that are known only by their directory locks. It is costly, for each GPU.
  long add_nameless(const Uuid& gpu);
  // All that is needed to verify a claim on these GPUs.
  long add_claims_and_locks_on(Span<Uuid> gpus);
  // Every kind of claim on a pool, for a report.
  long add_everything_on(Span<PoolEntry> pool);
  // Adds the original gpu_lock's symlink for this board, once the directory has been read.
  void add_legacy(const Gpu& gpu);
  // From now on, a directory lock in this lease's slot is known to be that lease of this user's.
  void recognise(uint64_t job_id) { recognised_ = job_id; }
  void clear() { entries_.clear(); }

  // The shares taken of `gpu` if `extra` were there too, in place of any claim with its id. Subleases
  // count against the holds that they are taken from, and all else against the owner's reservations.
  uint64_t load_with(const Uuid& gpu, const Entry& extra, Usage usage = Usage::counts) const;
  // Whether a user's jobs on `gpu` have outlived the holds with this tag that they were taken from.
  bool has_orphans(const Uuid& gpu, uid_t owner, uint64_t tag) const;
  // How much a user has of one GPU, in the units of kWholeGpu.
  uint64_t held_by(uid_t owner, const Uuid& gpu, bool with_symlinks = true) const;
  // The same for all GPUs. It decides the waiters' order, so it leaves out gpu_lock's symlinks, of which each
  // waiter sees only those in its own pool.
  uint64_t held_by(uid_t owner) const;
  // How many of the leases that count have this position of `pool` as their first.
  template <typename Counts>
  int count_first_choices(Span<Uuid> pool, int position, Counts counts) const {
    return static_cast<int>(std::ranges::count_if(entries_, [&](const Entry& entry) {
      const auto is_earlier = [&](const Entry& other) {
        return other.claim.id == entry.claim.id && contains(pool.first(position), other.claim.uuid);
      };
      return entry.claim.uuid == pool[position] && counts(entry.claim) &&
             std::ranges::none_of(entries_, is_earlier);
    }));
  }
  Details details_of(const Entry& entry) const;
  // What else of gpushim's and gpu_lock's the latest reading met, such as tickets. Each name ends in a NUL.
  Span<string_view> other_names() const { return other_names_; }

  const Entry* begin() const { return entries_.begin(); }
  const Entry* end() const { return entries_.end(); }

 private:
  long scan(Span<Uuid> gpus, bool only_with_keeper, Sweeper* sweeper);
  long add_directory_locks(const Uuid& gpu, int64_t first_slot, int64_t end_slot);
  long add(const Entry& entry);

  Arena& arena_;
  int directory_;
  List<Entry> entries_;
  List<string_view> other_names_;
  uint64_t recognised_ = 0;
};

}  // namespace gpushim::lease
