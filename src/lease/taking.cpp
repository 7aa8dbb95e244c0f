#include "lease/taking.h"

#include "base/catalogue.h"
#include "lease/claims/obstacles.h"
#include "lease/memory_use.h"
#include "model/quantities.h"

namespace gpushim::lease {
namespace {

// Fails now if too few GPUs have enough total memory, since waiting would not help.
Diagnostic check_memory(Arena& arena, const LeaseRequest& request) {
  if (request.memory_needed() == 0) return {};
  int known = 0;
  int large_enough = 0;
  uint64_t largest = 0;
  for (const PoolEntry& entry : request.pool) {
    const GpuLoad load = load_for(arena, request, *entry.gpu);
    largest = std::max(largest, load.memory_total);
    known += load.known ? 1 : 0;
    large_enough += load.memory_total >= request.memory_needed() ? 1 : 0;
    if (large_enough == request.gpus) return {};
  }
  const string_view size = arena.concat(request.memory_needed() >> 20, 'M');
  if (known == 0 && request.min_free > 0)
    return diagnose(arena, msg::kMemoryUnknown,
                    {"--min-free", arena.concat(request.min_free >> 20, 'M'), "--min-free"});
  if (known == 0) return diagnose(arena, msg::kMemoryUnknown, {"--memory", size, "--memory"});
  return diagnose(arena, request.memory > request.min_free ? msg::kMemoryTooLarge : msg::kNeverEnoughMemory,
                  {size, request.gpus, spell(arena, request.pool), largest >> 20});
}

Diagnostic check_part_of_lease(Arena& arena, const LeaseRequest& request) {
  if (request.holds.enclosing_job == 0 || request.holds.share == kWholeGpu) return {};
  const auto total_of = [&](const PoolEntry& entry) {
    return load_for(arena, request, *entry.gpu).memory_total;
  };
  const auto fits = [&](const PoolEntry& entry) {
    return (request.memory > 0 ? request.share_of(total_of(entry)) : request.share) <= request.holds.share;
  };
  if (std::ranges::any_of(request.pool, fits)) return {};
  const uint64_t mebibytes =
      ((total_of(request.pool[0]) >> 20) * request.holds.share + kWholeGpu / 2) / kWholeGpu;
  return diagnose(arena, msg::kMoreThanLease,
                  {request.describe(), describe_share(request.holds.share), mebibytes});
}

// A refusal that no attempt and no wait could change.
std::optional<Grant> refuse_outright(Arena& arena, const Directory& directory, const LeaseRequest& request) {
  if (const long error = directory.check_writable()) return cannot_store(arena, directory, error);
  if (const Diagnostic error = check_memory(arena, request)) return Grant{LeaseResult::lacks_memory, error};
  if (const Diagnostic error = check_part_of_lease(arena, request))
    return Grant{LeaseResult::lacks_memory, error};
  return {};
}

Diagnostic describe_refusal(Arena& arena, const LeaseRequest& request, Attempt& attempt) {
  const Text<96> demand = request.describe();
  const string_view obstacles = attempt.describe_obstacles();
  const Ledger& ledger = attempt.ledger();
  for (const Entry& entry : ledger) {
    if (entry.owner != sys::uid()) continue;
    const int position = index_of(uuids_of(arena, request.pool), entry.claim.uuid);
    if (position < 0) continue;
    if (entry.claim.kind == Kind::reservation && request.kind == Kind::reservation)
      return diagnose(arena, msg::kReservedAlready, {demand, obstacles, request.pool[position].spelling});
  }
  return diagnose(arena, msg::kNoGpuFree, {demand, obstacles});
}

Diagnostic describe_failure(Arena& arena, const Directory& directory, const LeaseRequest& request,
                            Attempt& attempt, LeaseResult result) {
  switch (result) {
    case LeaseResult::busy: return describe_refusal(arena, request, attempt);
    case LeaseResult::timed_out:
      return diagnose(
          arena, msg::kWaitTimedOut,
          {request.describe(), describe_duration(request.wait / sys::kSecond), attempt.describe_obstacles()});
    case LeaseResult::interrupted: return diagnose(arena, msg::kWaitInterrupted);
    case LeaseResult::cancelled: return diagnose(arena, msg::kWaitCancelled);
    case LeaseResult::holder_ended: return diagnose(arena, msg::kHolderEnded, {request.details.pid});
    case LeaseResult::unusable_gpu: return diagnose(arena, msg::kUnusableGpu);
    case LeaseResult::too_many_leases: return describe_flood(arena, directory, attempt.ledger());
    default: return directory.describe_failure(arena, attempt.error());
  }
}

Span<Diagnostic> warnings_for(Arena& arena, const Directory& directory, const LeaseRequest& request,
                              const Attempt& attempt) {
  List<Diagnostic> warnings(arena);
  constexpr int kManyDeadFiles = 1000;
  if (const OwnerTally& dead_files = attempt.dead_files(); dead_files.files >= kManyDeadFiles)
    warnings.push(diagnose(arena, msg::kDeadFiles,
                           {dead_files.files, directory.path, describe_user(arena, dead_files.leader)}));
  for (const int position : attempt.positions()) {
    const Availability& gpu = attempt.gpus()[position];
    if (gpu.leased > 0 || !gpu.load.has_work() || request.holds.enclosing_job != 0) continue;
    warnings.push(
        diagnose(arena, msg::kTookBusyGpu,
                 {request.pool[position].spelling, gpu.load.processes.size(), gpu.load.memory_used >> 20}));
  }
  return warnings;
}

// --unranked spread, inside a lease or a hold: the GPU that the fewest of the job's processes use. It is
// never busy, because the GPUs are the job's already. With a `lease`, it claims the one that it chose.
Grant take_least_used(Arena& arena, const Directory& directory, const LeaseRequest& request, Lease* lease) {
  const Span<Uuid> uuids = uuids_of(arena, request.pool);
  const Holds& holds = request.holds;
  const Flock turn(directory.fd(), kPatienceOfWorkers);
  Ledger ledger(arena, directory.fd());
  Sweeper sweeper;
  long error = ledger.add_claims_on(uuids, lease != nullptr ? &sweeper : nullptr);
  if (error != 0) return cannot_store(arena, directory, error);
  const auto is_jobs = [&](const Claim& claim) {
    return claim.kind == Kind::sublease && tag_of(claim.id) == holds.tag;
  };
  const int& least = *std::ranges::min_element(holds.positions, {}, [&](int position) {
    return ledger.count_first_choices(uuids, position, is_jobs);
  });
  for (int retry = 0; lease != nullptr && (retry == 0 || error == -EAGAIN) && retry < 10; ++retry) {
    lease->withdraw();
    const Claim claim{Kind::sublease, with_tag(sys::random_id() | 1, holds.tag), request.share, {}};
    error = lease->publish(directory.fd(), claim, uuids.subspan(least, 1), request.stored_details());
  }
  return error != 0 ? cannot_store(arena, directory, error) : Grant{.positions = {&least, 1}};
}

Grant conclude_or_join(Arena& arena, const Directory& directory, const LeaseRequest& request,
                       Attempt& attempt, LeaseResult result, Lease* lease) {
  return conclude(arena, directory, request, attempt, attempt.or_share(result, lease));
}

}  // namespace

Grant cannot_store(Arena& arena, const Directory& directory, long error) {
  return {LeaseResult::cannot_store, directory.describe_failure(arena, error)};
}

Grant conclude(Arena& arena, const Directory& directory, const LeaseRequest& request, Attempt& attempt,
               LeaseResult result) {
  if (result == LeaseResult::shared)
    return {.result = result, .positions = List<int>(arena, attempt.positions())};
  if (result != LeaseResult::granted)
    return {result, describe_failure(arena, directory, request, attempt, result)};
  return {.positions = List<int>(arena, attempt.positions()),
          .warnings = warnings_for(arena, directory, request, attempt)};
}

std::optional<Grant> take_from_holds(Arena& arena, const Directory& directory, const LeaseRequest& request,
                                     const TicketName& own_ticket, Lease* lease) {
  if (request.gpus_from_holds == 0) return {};
  const LeaseRequest within = request.from_holds();
  sys::Scratch round;
  Attempt attempt(round, directory, within, own_ticket);
  const LeaseResult result = lease != nullptr ? attempt.take(*lease) : attempt.preview();
  // A card that does not work has spoilt the whole pool's numbers, so the rest is no use either.
  if (result != LeaseResult::granted && result != LeaseResult::unusable_gpu) return {};
  Grant grant = conclude(arena, directory, within, attempt, result);
  grant.is_from_holds = true;
  return grant;
}

Grant take(Arena& arena, const Directory& directory, const LeaseRequest& request, Lease& lease) {
  if (const std::optional<Grant> refusal = refuse_outright(arena, directory, request)) return *refusal;
  if (request.takes_least_used) return take_least_used(arena, directory, request, &lease);
  if (request.wait > 0) return take_or_wait(arena, directory, request, lease);
  if (const std::optional<Grant> grant = take_from_holds(arena, directory, request, {}, &lease))
    return *grant;
  Attempt attempt(arena, directory, request);
  return conclude_or_join(arena, directory, request, attempt, attempt.take(lease), &lease);
}

Grant preview(Arena& arena, const Directory& directory, const LeaseRequest& request) {
  if (const std::optional<Grant> refusal = refuse_outright(arena, directory, request)) return *refusal;
  if (request.takes_least_used) return take_least_used(arena, directory, request, nullptr);
  if (const std::optional<Grant> grant = take_from_holds(arena, directory, request, {}, nullptr))
    return *grant;
  return find_unheld(arena, directory, request);
}

Grant find_unheld(Arena& arena, const Directory& directory, const LeaseRequest& request) {
  if (!directory.file) return cannot_store(arena, directory, directory.fd());
  Attempt attempt(arena, directory, request);
  return conclude_or_join(arena, directory, request, attempt, attempt.preview(), nullptr);
}

}  // namespace gpushim::lease
