// One try at one request: it looks, chooses, claims and verifies, but never waits.
#pragma once

#include "lease/claims/lease.h"
#include "lease/claims/ledger.h"
#include "lease/files/directory.h"
#include "lease/queue/ticket.h"
#include "lease/rules/promises.h"

namespace gpushim::lease {

// How long a process waits for its turn to choose the least used GPU. Nothing verifies that choice, so a
// pool's workers, which start together, come out even only if they take turns.
constexpr int64_t kPatienceOfWorkers = 250 * sys::kMillisecond;

// No lock guards the directory, because a stopped process would hold up everyone. Instead an attempt reads
// the claims, chooses GPUs that have room, publishes its own claim, and then reads the claims on those GPUs
// again. Of two claims that overlap, at least the later one sees the other in that second reading, withdraws,
// and tries again. So a GPU is never overbooked, whatever the timing.
class Attempt {
 public:
  // `own_ticket` is the requester's place in the queue; with none, every waiter comes first.
  Attempt(Arena& arena, const Directory& directory, const LeaseRequest& request,
          const TicketName& own_ticket = {});

  // Finds the GPUs that take() would, and changes nothing.
  LeaseResult preview();
  LeaseResult take(Lease& lease);
  // Turns `busy` into `shared` if enough GPUs are held by nobody but those whom it may share with. It then
  // chooses the least used of them, and with a `lease` records this process's use of them.
  LeaseResult or_share(LeaseResult result, Lease* lease) {
    const bool may_join = result == LeaseResult::busy && request_.share_with != ShareWith::nobody;
    return may_join && share(lease) ? LeaseResult::shared : result;
  }

  // After a success: the chosen positions.
  Span<int> positions() const { return positions_; }
  // How each position of the pool stands.
  Span<Availability> gpus() const { return gpus_; }
  // After `cannot_store`: the negated errno.
  long error() const { return error_; }
  const Ledger& ledger() const { return ledger_; }
  // Dead files that this user cannot remove.
  const OwnerTally& dead_files() const { return dead_files_; }
  // After `busy`: what stands in the way.
  string_view describe_obstacles();

 private:
  LeaseResult fail_with(long error);
  LeaseResult choose();
  LeaseResult check_choice(List<int>& checked, bool& is_settled);
  // Those that return a number give 0 or -errno.
  long look();
  void ask_for_load(int position);
  void count_claims(int position);
  void ask_where_memory_matters();
  void work_out_shares();
  bool is_set_aside(int position) const;
  bool may_share(const Uuid& gpu) const;
  Span<int> choose_to_share();
  bool share(Lease* lease);
  uint64_t load_with_own(int position) const;
  long publish(Lease& lease);
  long verify(Span<Uuid> chosen);
  // The id of the claim before it is made: its tag alone, if it has one.
  uint64_t unmade_id() const {
    return request_.kind == Kind::hold || request_.is_sublease() ? with_tag(0, request_.holds.tag) : 0;
  }

  Arena& arena_;
  const Directory& directory_;
  const LeaseRequest& request_;
  TicketName own_ticket_;
  bool sweeps_ = false;
  long error_ = 0;
  OwnerTally dead_files_;
  Span<Uuid> uuids_;
  Entry own_;  // the claim to be made
  Ledger ledger_;
  List<Availability> gpus_;
  Span<Promise> promises_;
  Span<int> positions_;
};

// In the waiters' order. `ledger` has all the directory's claims. Without a ticket of its own, a request
// comes after every waiter.
Span<Promise> read_promises(Arena& arena, const Directory& directory, const LeaseRequest& request,
                            const Ledger& ledger, const TicketName& own, Sweeper* sweeper);

}  // namespace gpushim::lease
