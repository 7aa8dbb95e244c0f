#include "lease/attempt.h"

#include <cassert>

#include "lease/claims/obstacles.h"
#include "lease/launches/chosen_gpus.h"
#include "lease/memory_use.h"

namespace gpushim::lease {
namespace {

// Cards of one model are equally fast, so that their links can decide between them.
int slowness_of(const Gpu& gpu, Span<PoolEntry> pool) {
  int first = gpu.driver_ordinal;
  for (const PoolEntry& entry : pool) {
    if (entry.gpu->model == gpu.model) first = std::min(first, entry.gpu->driver_ordinal);
  }
  return first;
}

// A process group also holds the separate jobs that a script starts. Those do better to wait, where they may,
// so then only a pool's workers and their parent count as one job.
bool is_same_job(const Details& holder, const LeaseRequest& request) {
  const Details& own = request.details;
  // A full file system leaves a holder's details empty.
  if (!own.allocation.empty()) return holder.pid == 0 || holder.allocation == own.allocation;
  if (holder.process_group == 0 || holder.process_group != own.process_group ||
      holder.pid_namespace != own.pid_namespace)
    return false;
  return request.wait == 0 || runs_parents_program() || is_in_lineage(own.pid, holder.pid);
}

}  // namespace

Attempt::Attempt(Arena& arena, const Directory& directory, const LeaseRequest& request,
                 const TicketName& own_ticket)
    : arena_(arena),
      directory_(directory),
      request_(request),
      own_ticket_(own_ticket),
      uuids_(uuids_of(arena, request.pool)),
      own_{{request.kind, 0, request.share, {}}, sys::uid()},
      ledger_(arena, directory.fd()),
      gpus_(arena) {
  assert(request.monitor != nullptr && std::ranges::all_of(request.pool, &PoolEntry::identified));
  ledger_.recognise(request.holds.enclosing_job);
  for (const PoolEntry& entry : request.pool)
    gpus_.push({.is_unasked = true,
                .slowness = request.prefers_fastest ? slowness_of(*entry.gpu, request.pool) : 0});
  if (request.memory > 0 && !arena.exhausted()) work_out_shares();
}

// A lease has one share for all its GPUs, so one on several takes the share of the smallest that would do.
void Attempt::work_out_shares() {
  uint32_t largest = 0;
  for (int position = 0; position < count_of(gpus_); ++position) {
    Availability& gpu = gpus_[position];
    ask_for_load(position);
    gpu.share = request_.share_of(gpu.load.memory_total);
    if (gpu.share <= kWholeGpu) largest = std::max(largest, gpu.share);
  }
  for (Availability& gpu : gpus_) {
    if (request_.gpus > 1) gpu.share = std::max(gpu.share, largest);
  }
}

uint64_t Attempt::load_with_own(int position) const {
  Entry own = own_;
  own.claim.share = gpus_[position].share_for(request_);
  if (!request_.uses_reservations()) own = {{Kind::job, own.claim.id, own.claim.share, {}}};
  const uint64_t load = ledger_.load_with(uuids_[position], own);
  if (request_.holds.enclosing_job == 0) return load;
  // The jobs inside a lease have only its part of the GPU to divide.
  uint64_t inside = own.claim.share;
  for (const Entry& entry : ledger_) {
    const Claim& claim = entry.claim;
    if (claim.kind == Kind::sublease && claim.uuid == uuids_[position] && claim.id != own.claim.id &&
        tag_of(claim.id) == request_.holds.tag)
      inside += claim.share;
  }
  return std::max(load, kWholeGpu - request_.holds.share + inside);
}

// Whether this GPU is held or reserved for the one who is asking.
bool Attempt::is_set_aside(int position) const {
  if (request_.is_sublease()) return contains(request_.holds.positions, position);
  return request_.uses_reservations() && std::any_of(ledger_.begin(), ledger_.end(), [&](const Entry& entry) {
           return entry.claim.kind == Kind::reservation && entry.owner == own_.owner &&
                  entry.claim.uuid == uuids_[position];
         });
}

void Attempt::count_claims(int position) {
  Availability& gpu = gpus_[position];
  gpu.leased = load_with_own(position) - gpu.share_for(request_);
  if (directory_.removed && !request_.is_sublease()) {
    Ledger earlier(arena_, directory_.removed.get());
    earlier.add_nameless(uuids_[position]);
    for (const Entry& entry : earlier) gpu.leased += entry.claim.share;
  }
  gpu.reserved = is_set_aside(position);
  // A new hold must not be taken for the one that a running job has lost, or the GPU would count as free.
  gpu.excluded = request_.is_sublease()
                     ? !gpu.reserved
                     : request_.kind == Kind::hold &&
                           ledger_.has_orphans(uuids_[position], own_.owner, request_.holds.tag);
  add_neighbours(request_, ledger_, uuids_[position], own_.claim.id, gpu);
  if (!gpu.is_unasked && request_.memory_needed() > 0)
    add_promised_memory(request_, ledger_, uuids_[position], own_.claim.id, gpu);
  if (!gpu.is_unasked && request_.waits_for_unleased_work)
    add_unleased_work(arena_, request_, ledger_, *request_.pool[position].gpu, gpu);
}

LeaseResult Attempt::fail_with(long error) {
  error_ = error;
  return error == -E2BIG ? LeaseResult::too_many_leases : LeaseResult::cannot_store;
}

// Reads the claims and the queue.
long Attempt::look() {
  // A waiter would look into its own line at each turn. Dead lines harm nobody, and the next newcomer sweeps
  // them.
  Sweeper sweeper{.sweeps_lines = own_ticket_.empty()};
  own_.claim.id = unmade_id();
  ledger_.clear();
  if (const long error = ledger_.add_all(sweeps_ ? &sweeper : nullptr)) return error;
  for (const PoolEntry& entry : request_.pool) ledger_.add_legacy(*entry.gpu);
  promises_ = read_promises(arena_, directory_, request_, ledger_, own_ticket_, sweeps_ ? &sweeper : nullptr);
  dead_files_ = sweeper.left;
  const Span<int> launches = count_launches_on(arena_, directory_, ledger_.other_names(), request_.pool);
  for (int position = 0; position < count_of(gpus_); ++position) {
    count_claims(position);
    gpus_[position].is_chosen_by_launch = position < count_of(launches) && launches[position] > 0;
    gpus_[position].promised = gpus_[position].is_backfill = false;
    for (const Promise& promise : promises_) {
      if (!contains(promise.gpus, position)) continue;
      (promise.admits(request_.details.seconds_allowed) ? gpus_[position].is_backfill
                                                        : gpus_[position].promised) = true;
    }
  }
  return 0;
}

void Attempt::ask_for_load(int position) {
  Availability& gpu = gpus_[position];
  if (std::exchange(gpu.is_unasked, false))
    gpu.load = load_for(arena_, request_, *request_.pool[position].gpu);
}

// A waiter must say which GPUs have enough memory. One with a lease on it is worth waiting for anyway.
void Attempt::ask_where_memory_matters() {
  for (int position = 0; request_.minds_memory() && position < count_of(gpus_); ++position) {
    if (request_.memory_needed() == 0 && gpus_[position].leased > 0) continue;
    ask_for_load(position);
    count_claims(position);
  }
}

// The monitor takes milliseconds to answer for a GPU, and directory locks are costly to read, so both are
// done only for a GPU that is about to be chosen. What turns up may call for another choice.
LeaseResult Attempt::check_choice(List<int>& checked, bool& is_settled) {
  for (const int position : positions_) {
    if (contains(checked, position)) continue;
    checked.push(position);
    Availability& gpu = gpus_[position];
    const uint64_t leased_before = gpu.leased;
    if (!request_.monitor->is_usable(*request_.pool[position].gpu)) return LeaseResult::unusable_gpu;
    ask_for_load(position);
    if (const long error = ledger_.add_nameless(uuids_[position])) return fail_with(error);
    count_claims(position);
    is_settled &= gpu.leased == leased_before && gpu.fits(request_) && !gpu.used_without_lease();
  }
  // A card that the driver skips changes the numbers of those after it. One that has a lease is known to
  // work.
  for (int position = 0; is_settled && position < positions_.back(); ++position) {
    if (gpus_[position].leased == 0 && gpus_[position].is_unasked &&
        !request_.monitor->is_usable(*request_.pool[position].gpu))
      return LeaseResult::unusable_gpu;
  }
  return LeaseResult::granted;
}

LeaseResult Attempt::choose() {
  if (const long error = look()) return fail_with(error);
  List<int> checked(arena_);
  for (bool is_settled = false; !is_settled;) {
    positions_ = choose_gpus(arena_, request_, gpus_, request_.links);
    if (positions_.empty()) break;
    is_settled = true;
    if (const LeaseResult result = check_choice(checked, is_settled); result != LeaseResult::granted)
      return result;
  }
  if (positions_.empty()) ask_where_memory_matters();
  return positions_.empty() ? LeaseResult::busy : LeaseResult::granted;
}

long Attempt::verify(Span<Uuid> chosen) {
  if (const long error = ledger_.add_claims_and_locks_on(chosen)) return error;
  for (const int position : positions_) {
    count_claims(position);
    const Availability& gpu = gpus_[position];
    if (load_with_own(position) > kWholeGpu || gpu.excluded || gpu.lacks_memory(request_)) return -EBUSY;
  }
  return 0;
}

LeaseResult Attempt::preview() { return choose(); }

long Attempt::publish(Lease& lease) {
  List<Uuid> chosen(arena_);
  for (const int position : positions_) chosen.push(uuids_[position]);
  own_.claim.share = std::min(gpus_[positions_[0]].share_for(request_), kWholeGpu);
  const uint64_t random = sys::random_id() | 1;
  own_.claim.id = unmade_id() != 0 ? with_tag(random, request_.holds.tag) : random;
  Details details = request_.stored_details();
  details.is_backfilled =
      std::ranges::any_of(positions_, [&](int position) { return gpus_[position].is_backfill; });
  return lease.publish(directory_.fd(), own_.claim, chosen, details);
}

LeaseResult Attempt::take(Lease& lease) {
  constexpr int kMostRetries = 50;
  sweeps_ = true;
  for (int retry = 0; retry < kMostRetries; ++retry) {
    {
      const Flock flock(directory_.fd());
      if (const LeaseResult choice = choose(); choice != LeaseResult::granted) return choice;
      long result = publish(lease);
      if (result == 0) result = verify(lease.gpus());
      if (result == 0) return LeaseResult::granted;
      lease.withdraw();
      if (result != -EBUSY && result != -EAGAIN) return fail_with(result);
    }
    sys::sleep(static_cast<int64_t>(own_.claim.id % sys::kMillisecond));  // both may have withdrawn
  }
  return LeaseResult::busy;
}

bool Attempt::may_share(const Uuid& gpu) const {
  return std::all_of(ledger_.begin(), ledger_.end(), [&](const Entry& entry) {
    if (!entry.claim.covers(gpu) || entry.claim.kind == Kind::released ||
        request_.share_with == ShareWith::anyone)
      return true;
    if (entry.owner != own_.owner) return false;
    return request_.share_with == ShareWith::same_user || is_same_job(ledger_.details_of(entry), request_);
  });
}

Span<int> Attempt::choose_to_share() {
  ledger_.clear();
  if (ledger_.add_everything_on(request_.pool) != 0) return {};
  List<int> open(arena_);
  for (int position = 0; position < count_of(gpus_); ++position) {
    count_claims(position);
    Availability& gpu = gpus_[position];
    gpu.first_choices = ledger_.count_first_choices(
        uuids_, position, [](const Claim& claim) { return !has_keeper(claim.kind); });
    gpu.has_only_joiners = std::ranges::all_of(ledger_, [&](const Entry& entry) {
      return !entry.claim.covers(uuids_[position]) || entry.claim.kind == Kind::usage;
    });
    // A free GPU that is kept for a waiter has nobody on it to share with.
    if ((gpu.leased > 0 || !gpu.promised) && may_share(uuids_[position])) open.push(position);
  }
  if (request_.share_with == ShareWith::anyone) return least_leased(arena_, request_, gpus_, open);
  const Span<int> drained = gpus_to_drain(arena_, promises_, gpus_, open);
  List<int> left(arena_);
  for (const int position : open) {
    if (!contains(drained, position)) left.push(position);
  }
  const Span<int> chosen = least_leased(arena_, request_, gpus_, left);
  // A worker that waited for its siblings might wait for ever, so as a last resort it delays the waiters.
  return chosen.empty() ? least_leased(arena_, request_, gpus_, open) : chosen;
}

bool Attempt::share(Lease* lease) {
  const Flock flock(directory_.fd(), kPatienceOfWorkers);
  own_.claim = {Kind::usage, 0, request_.share, {}};
  positions_ = choose_to_share();
  // A sharer that is just starting or ending looks for a moment like a stranger whose file was deleted.
  const auto is_nameless = [](const Entry& entry) { return entry.claim.kind == Kind::nameless; };
  for (int look = 0; look < 5 && positions_.empty() && std::ranges::any_of(ledger_, is_nameless); ++look) {
    sys::sleep(5 * sys::kMillisecond);
    positions_ = choose_to_share();
  }
  if (positions_.empty()) return false;
  long result = lease != nullptr ? -EAGAIN : 0;
  for (int retry = 0; retry < 5 && result == -EAGAIN; ++retry) {
    lease->withdraw();
    result = publish(*lease);
  }
  return result == 0;
}

string_view Attempt::describe_obstacles() {
  look();
  for (int position = 0; position < count_of(gpus_); ++position) {
    ledger_.add_nameless(uuids_[position]);
    count_claims(position);
  }
  ask_where_memory_matters();
  return lease::describe_obstacles(arena_, request_, gpus_, ledger_);
}

}  // namespace gpushim::lease
