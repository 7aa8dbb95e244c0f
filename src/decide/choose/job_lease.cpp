// Assignments that involve the lease directory. This is where settings become a request for a lease.
#include "decide/choose/assignment.h"

#include <cassert>

#include "base/catalogue.h"
#include "decide/choose/leases.h"
#include "decide/choose/views.h"
#include "known/schedulers/allocation.h"
#include "known/schedulers/slurm.h"
#include "model/quantities.h"
#include "model/vendor.h"

namespace gpushim {
namespace {

// Under `gpushim run`, a launcher's command line can give the count.
Result<int> gpus_to_lease(Arena& arena, const Facts& facts) {
  const Settings& settings = facts.settings;
  const Pool& pool = facts.pool;
  if (settings.gpus() > pool.size()) return too_few_gpus(arena, facts, settings.gpus());
  if (!settings.is_firm(Setting::gpus) && pool.size() > 1) {
    const RankCount& ranks = facts.plan.ranks_asked_for;
    if (!ranks) return ranks.error();
    if (*ranks > 0) return std::min(*ranks, pool.size());
  }
  return settings.gpus() > 0 ? settings.gpus() : pool.size();
}

// What the settings ask of a lease, whatever is held for the process.
Result<LeaseRequest> request_of_settings(Arena& arena, const Facts& facts) {
  const Settings& settings = facts.settings;
  LeaseRequest request{
      .pool = facts.pool.entries,
      .prefers_fastest = facts.pool.needs_pci_order && !settings.set_by_user(Setting::devices),
      .wait = settings.get<int64_t>(Setting::wait),
      .announces_wait = settings.logs(LogLevel::warn)};
  if (facts.plan.spreads_within_lease()) return request;
  request.min_free = settings.get<uint64_t>(Setting::min_free);
  const bool is_gpu_lock = facts.context.purpose == Purpose::hold_one_gpu;
  // Its callers expect -1 at once.
  if (is_gpu_lock && !settings.set_by_user(Setting::wait)) request.wait = 0;
  request.waits_for_unleased_work = (request.wait > 0 || facts.context.sizes_job) &&
                                    !settings.is_set(Setting::min_free) && settings.memory() == 0;
  if (is_gpu_lock) return request;
  const Result<int> gpus = gpus_to_lease(arena, facts);
  if (!gpus) return gpus.error();
  request.gpus = *gpus;
  request.share = settings.get<uint32_t>(Setting::share);
  request.memory = settings.memory();
  return request;
}

Assignment assignment_of(Arena& arena, const Grant& grant, const LeaseRequest& request) {
  if (!grant.has_gpus()) return Assignment::refusal(grant.error, grant.result);
  assert(count_of(grant.positions) == request.gpus || arena.exhausted());
  return {.reason = grant.result == LeaseResult::shared
                        ? "no GPU was free, so it shares the least used of its own job's or user's"
                        : arena.concat("leased ", request.describe()),
          .positions = grant.positions,
          .id = grant.id,
          .lease = grant.lease,
          .warnings = grant.warnings};
}

Diagnostic unidentified(Arena& arena, const Facts& facts) {
  return diagnose(arena, msg::kCannotIdentify,
                  {facts.pool.spelled, "a lease", facts.context.vendor->list_variable});
}

// A job first tries the GPUs that its script holds, and then the rest of its pool. Under the policy `auto`
// nobody asked for a lease, so a program that would have run without gpushim is not refused for the sake of
// its own job, or because the node cannot keep leases.
struct JobLease {
  Arena& arena;
  const Facts& facts;
  Leases& leases;
  const LeaseRequest& asked;

  const Settings& settings() const { return facts.settings; }
  bool is_automatic() const { return settings().policy() == Policy::automatic; }

  Assignment without_lease(const Diagnostic& cause, Span<int> positions) const {
    List<Diagnostic> warnings(arena);
    // With no GPU in sight, the driver is about to report the real trouble.
    if (facts.machine.listed)
      warnings.push(
          diagnose(arena, msg::kUnleased, {facts.pool[positions[0]].spelling, cause.cause, cause.remedy}));
    return {.reason = "first free of the pool, without a lease",
            .positions = positions,
            .id = facts.context.fresh_id,
            .warnings = warnings};
  }

  // It still keeps off the GPUs of those who could lease, if it can read the directory.
  Assignment beside_leases(const Diagnostic& cause, const LeaseRequest& request) const {
    const Grant unheld = leases.find_unheld(arena, facts, request);
    if (unheld.has_gpus()) return without_lease(cause, unheld.positions);
    if (unheld.result != LeaseResult::cannot_store) return assignment_of(arena, unheld, request);
    return without_lease(cause, consecutive_positions(arena, 0, request.gpus));
  }

  // A user who says to wait means each process to have GPUs of its own.
  ShareWith whom_to_join() const {
    const bool means_to_queue = asked.wait > 0 && settings().set_by_user(Setting::wait);
    if (!facts.plan.spreads && (!is_automatic() || means_to_queue)) return ShareWith::nobody;
    if (scheduler_shares_gpus(facts.context)) return ShareWith::anyone;
    return facts.plan.spreads ? ShareWith::same_user : ShareWith::same_job;
  }

  // A worker's claim only counts it, so it is as small as a share can be, and any number of them fit.
  Assignment spread_within(const Holds& holds) const {
    const LeaseRequest request{.share = kWholeGpu / 1000,
                               .kind = lease::Kind::sublease,
                               .pool = asked.pool,
                               .holds = holds,
                               .takes_least_used = true};
    const Grant grant = leases.take(arena, facts, request);
    if (!grant.has_gpus())
      return without_lease(grant.error,
                           holds.positions.subspan(facts.context.pid % holds.positions.size(), 1));
    Assignment assignment = assignment_of(arena, grant, request);
    assignment.reason = "the least used of its job's GPUs";
    return assignment;
  }

  LeaseRequest request_with(const Holds& holds, int64_t waited) const {
    LeaseRequest request = asked;
    request.holds = holds;
    if (waited > 0 && request.wait != kForever) request.wait = std::max<int64_t>(request.wait - waited, 1);
    request.share_with = whom_to_join();
    request.follows_holds = !facts.plan.divides_lease();
    const int held = count_of(holds.positions);
    if (held < request.gpus) return request;
    // A job that asks for nothing gets all that its script holds.
    const bool asks = settings().set_by_user(Setting::gpus) || settings().policy() == Policy::lock;
    request.gpus_from_holds = asks && settings().gpus() > 0 ? request.gpus : held;
    request.share_from_holds =
        settings().set_by_user(Setting::share) || request.memory > 0 ? request.share : holds.share;
    return held == facts.pool.size() ? request.from_holds() : request;
  }

  // The GPUs are its job's already, so a program that asks for nothing in particular runs as it would without
  // gpushim.
  bool may_keep_all(const Holds& holds) const {
    const Context& context = facts.context;
    if (!is_automatic() || facts.plan.spreads || facts.plan.divides_lease() ||
        settings().is_set(Setting::gpus) || asked.share < kWholeGpu || asked.memory_needed() > 0)
      return false;
    if (!holds.positions.empty()) return !settings().set_by_user(Setting::wait) || asked.wait == 0;
    return facts.pool.size() > 1 && !name_of_allocation(arena, context).empty() &&
           !scheduler_shares_gpus(context) &&
           (facts.plan.pool.list.text || !slurm::is_job_without_gpus(context.environment));
  }

  // Nothing if another process of the job has come first.
  std::optional<Assignment> keep_all(const Holds& holds) const {
    LeaseRequest request = request_with(holds, 0);
    if (holds.positions.empty()) request.gpus = facts.pool.size();
    if (request.gpus_from_holds > 0) request = request.from_holds();
    request.wait = 0;
    request.share_with = ShareWith::nobody;
    request.waits_for_unleased_work = false;
    const Grant grant = leases.take(arena, facts, request);
    if (grant.result == LeaseResult::busy) return {};
    if (grant.result == LeaseResult::cannot_store && holds.positions.empty())
      return Assignment{.reason = "all that its job was given",
                        .positions = consecutive_positions(arena, 0, request.gpus),
                        .id = facts.context.fresh_id};
    return assignment_of(arena, grant, request);
  }

  Assignment with_note_on_missing_rank(Assignment assignment) const {
    if (!assignment.is_assigned() || !is_automatic() || facts.pool.size() == 1 ||
        settings().set_by_user(Setting::gpus) || settings().is_set(Setting::unranked) || facts.plan.spreads ||
        may_keep_all({}))
      return assignment;
    List<Diagnostic> warnings(arena, assignment.warnings);
    const bool is_notebook = facts.context.environment.has(kNotebookVariable);
    warnings.push(diagnose(arena, is_notebook ? msg::kNotebookLeased : msg::kFellToLock,
                           {facts.pool[assignment.positions[0]].spelling, facts.pool.spelled}));
    assignment.warnings = warnings;
    return assignment;
  }

  Assignment lease() const {
    if (!facts.pool.identified()) {
      return is_automatic()
                 ? without_lease(unidentified(arena, facts), consecutive_positions(arena, 0, asked.gpus))
                 : Assignment::refusal(unidentified(arena, facts));
    }
    for (int64_t waited = 0;;) {
      const Holds holds = leases.find_holds(arena, facts);
      if (holds.keep_numbering && is_automatic())
        return {.outcome = Outcome::left_alone, .reason = "it has a CUDA device number from gpu_lock"};
      const bool keeps_all = waited == 0 && may_keep_all(holds);
      if (const std::optional<Assignment> all = keeps_all ? keep_all(holds) : std::nullopt) return *all;
      if ((facts.plan.spreads || keeps_all) && !holds.positions.empty()) return spread_within(holds);
      const LeaseRequest request = request_with(holds, waited);
      const Grant grant = leases.take(arena, facts, request);
      waited += grant.waited;
      if (grant.result == LeaseResult::holds_changed) continue;
      if (request.is_sublease()) return assignment_of(arena, grant, request);
      if (grant.is_from_holds) return assignment_of(arena, grant, request.from_holds());
      if (grant.result == LeaseResult::cannot_store && is_automatic())
        return beside_leases(grant.error, request);
      return with_note_on_missing_rank(assignment_of(arena, grant, request));
    }
  }
};

// Puts the positions of a lease in the order of the view, and adds those that it shows besides.
Assignment with_view(Arena& arena, const Facts& facts, Assignment assignment) {
  if (!assignment.is_assigned()) return assignment;
  const View view = facts.plan.view;
  if (view == View::first) assignment.shown = own_first(arena, assignment.positions, facts.pool.size());
  if (view == View::rank) assignment.positions = numbers_in_place(arena, facts.pool, assignment.positions);
  return assignment;
}

// These settings place the ranks of a launch, and a rank that takes a lease is not placed.
Assignment with_settings_not_applied(Arena& arena, const Facts& facts, Assignment assignment) {
  const std::optional<Rank>& rank = facts.plan.rank;
  const Settings& settings = facts.settings;
  if (!assignment.is_assigned() || !rank || rank->number != 0 || facts.context.program.is_launcher)
    return assignment;
  List<Diagnostic> warnings(arena, assignment.warnings);
  for (const Setting setting : {Setting::map, Setting::cpu_bind, Setting::nic}) {
    if (settings.set_by_user(setting) && settings[setting].number != spec_of(setting).built_in)
      warnings.push(diagnose(arena, msg::kRankLeasesItsOwn, {spec_of(setting).flag, settings.text(setting)}));
  }
  assignment.warnings = warnings;
  return assignment;
}

// A script asks for a hold outright, so it gets one or is refused.
Assignment hold_for_script(Arena& arena, const Facts& facts, Leases& leases, LeaseRequest request) {
  if (!facts.pool.identified()) return Assignment::refusal(unidentified(arena, facts));
  request.holds = leases.find_holds(arena, facts);
  return assignment_of(arena, leases.take(arena, facts, request), request);
}

}  // namespace

Assignment lease_gpus(Arena& arena, const Facts& facts, Leases& leases) {
  assert(wants_lease(facts));
  const Result<LeaseRequest> request = request_of_settings(arena, facts);
  if (!request) return Assignment::refusal(request.error());
  if (facts.plan.action == Action::hold) return hold_for_script(arena, facts, leases, *request);
  Assignment leased = JobLease{arena, facts, leases, *request}.lease();
  leased.may_overlap = facts.plan.spreads;
  if (facts.plan.spreads) return leased;
  return with_settings_not_applied(arena, facts, with_view(arena, facts, leased));
}

Assignment rejoin_lease(Arena& arena, const Facts& facts, Leases& leases, Assignment assignment) {
  const Rejoining rejoining = leases.rejoin(arena, facts, assignment);
  assignment.lease = rejoining.lease;
  // Before cuInit this is only an early try. And where the directory is out of reach, as in a container, the
  // parent's hold on the lease has to do.
  if (rejoining.rival.empty() || facts.context.stage != Stage::init) return assignment;
  const string_view gpu = facts.plan.saved ? facts.plan.saved->assigned : "";
  return Assignment::refusal(
      diagnose(arena, msg::kLeaseLost, {gpu, rejoining.rival, facts.context.vendor->list_variable}),
      LeaseResult::busy);
}

}  // namespace gpushim
