#include "bind/directory_leases.h"

#include "known/schedulers/allocation.h"
#include "lease/claims/holds.h"
#include "lease/claims/usage.h"
#include "lease/launches/chosen_gpus.h"
#include "lease/launches/launch_log.h"
#include "lease/link_file.h"
#include "lease/taking.h"
#include "model/vendor.h"

namespace gpushim {
namespace {

using lease::Kind;

// The lease that this process holds already, so that load and cuInit join it only once between them.
uint64_t held_id = 0;

LeaseReference leave_to_process(Arena& arena, lease::Lease& lease, bool is_about_to_exec = false) {
  if (!is_about_to_exec) lease.pin();
  const auto descriptors = lease.leave_to_process(true);
  held_id = lease.claim().id;
  TextBuilder uuids(arena);
  for (const Uuid& uuid : lease.gpus()) uuids.separate(",") << uuid;
  return {uuids,
          lease.claim().share,
          lease.claim().kind,
          descriptors.inode,
          static_cast<uint64_t>(descriptors.file),
          static_cast<uint64_t>(descriptors.directory)};
}

lease::Claim claim_of(const LeaseReference& reference, uint64_t id, const Uuid& gpu) {
  return {std::min(reference.kind, Kind::usage), id, static_cast<uint32_t>(reference.share), gpu};
}

lease::Directory open_directory(Arena& arena, const Facts& facts) {
  return {arena, facts.settings.lock_dir()};
}

lease::LaunchQuestion question_of(const Facts& facts, const LaunchChooser& chooser) {
  return {
      .rank_variable = facts.plan.rank.value_or(Rank()).variable,
      .has_size = facts.plan.rank.value_or(Rank()).size > 0,
      .pool = facts.pool.entries,
      .chooser = chooser,
      .minds_leases = !(facts.plan.saved && facts.plan.saved->lease) && !scheduler_shares_gpus(facts.context),
      .minds_own_ranks = !facts.evidence.listing_is_doubted,
      .has_asked_identity = facts.evidence.launch_needs_identity && facts.context.may_ask_driver};
}

}  // namespace

LaunchGpus PreviewedLeases::agree_on_gpus(Arena& arena, const Facts& facts, const LaunchChooser& chooser) {
  return lease::agree_on_gpus(arena, open_directory(arena, facts), question_of(facts, chooser));
}

LaunchGpus PreviewedLeases::preview_gpus(Arena& arena, const Facts& facts, const LaunchChooser& chooser) {
  return lease::preview_gpus(arena, open_directory(arena, facts), question_of(facts, chooser));
}

LeaseRequest PreviewedLeases::complete(Arena& arena, const Facts& facts, LeaseRequest request,
                                       bool is_preview) const {
  request.monitor = &node_.monitor();
  request.details = lease::describe_process(arena, facts.context);
  request.core_library = facts.context.vendor->core_library;
  if (request.share_with != ShareWith::nobody)
    request.details.process_group = static_cast<int>(sys::call(SYS_getpgid, 0));
  // With two GPUs, or a request for all, there is nothing to choose.
  if (facts.pool.size() > std::max(2, request.gpus) && !facts.machine.has_mig && !request.takes_least_used) {
    request.links = lease::links_of(arena, open_directory(arena, facts), facts.context.root(),
                                    facts.machine.gpus, request.pool, node_.monitor(), !is_preview);
  }
  request.details.name = facts.settings.text(Setting::name);
  return request;
}

bool PreviewedLeases::is_live(Arena& arena, const Facts& facts, const SavedAssignment& saved) {
  const lease::Directory directory = open_directory(arena, facts);
  string_view uuids = saved.lease.uuids;
  const lease::FileName name = file_name(claim_of(saved.lease, saved.id, Uuid(take_until(uuids, ','))));
  return lease::ProbedFile(directory.fd(), name.c_str()).alive();
}

Holds PreviewedLeases::find_holds(Arena& arena, const Facts& facts) {
  if (const std::optional<SavedAssignment>& parent = facts.plan.saved; parent && facts.plan.divides_lease()) {
    // A process that was spread has a sublease itself, and its children take theirs beside that.
    return {.positions = consecutive_positions(arena, 0, facts.pool.size()),
            .share = parent->lease ? static_cast<uint32_t>(parent->lease.share) : kWholeGpu,
            .tag = parent->is_spread() ? lease::tag_of(parent->id) : lease::tag_within(parent->id),
            .has_any = true,
            .enclosing_job = parent->is_spread() ? 0 : parent->id};
  }
  return lease::find_holds(arena, open_directory(arena, facts), facts.pool.entries, facts.context.pid);
}

Grant PreviewedLeases::take(Arena& arena, const Facts& facts, const LeaseRequest& request) {
  return lease::preview(arena, open_directory(arena, facts), complete(arena, facts, request, true));
}

Grant PreviewedLeases::find_unheld(Arena& arena, const Facts& facts, const LeaseRequest& request) {
  return lease::find_unheld(arena, open_directory(arena, facts), complete(arena, facts, request));
}

Rejoining PreviewedLeases::rejoin(Arena& /*arena*/, const Facts& /*facts*/, const Assignment& assignment) {
  return {assignment.lease};
}

Rendezvous PreviewedLeases::meet(Arena& arena, const Facts& facts, const Arrival& arrival) {
  return lease::meet(arena, open_directory(arena, facts), arrival);
}

Holds OwnLeases::find_holds(Arena& arena, const Facts& facts) {
  if (supervision_.holder == 0 || facts.plan.divides_lease())
    return PreviewedLeases::find_holds(arena, facts);
  return lease::find_holds(arena, open_directory(arena, facts), facts.pool.entries, supervision_.holder);
}

Grant OwnLeases::take(Arena& arena, const Facts& facts, const LeaseRequest& asked) {
  LeaseRequest request = complete(arena, facts, asked);
  request.details.job = supervision_.job;
  request.details.seconds_allowed = supervision_.seconds;
  request.details.goes_first = supervision_.goes_first;
  request.listener = supervision_.listener;
  request.announces_wait &= request.listener == nullptr;
  lease::Lease lease(arena);
  Grant grant = lease::take(arena, open_directory(arena, facts), request, lease);
  if (!grant.has_gpus()) return grant;
  grant.id = lease.claim().id;
  const bool has_supervisor = !supervision_.job.empty() || supervision_.seconds > 0;
  grant.lease = leave_to_process(arena, lease, facts.context.stage == Stage::exec && !has_supervisor);
  return grant;
}

// The descriptors usually come through exec. Where a program has closed them, the lease is joined by name.
Rejoining OwnLeases::rejoin(Arena& arena, const Facts& facts, const Assignment& assignment) {
  const LeaseReference& inherited = assignment.lease;
  if (held_id == assignment.id) return {inherited};
  if (lease::Lease::resume(
          {static_cast<int>(inherited.file_fd), static_cast<int>(inherited.directory_fd), inherited.inode})) {
    held_id = assignment.id;
    return {inherited};
  }
  List<Uuid> gpus(arena);
  for (string_view rest = inherited.uuids; !rest.empty();) gpus.push(Uuid(take_until(rest, ',')));
  lease::Lease lease(arena);
  const lease::Rejoined rejoined =
      lease::rejoin(arena, open_directory(arena, facts), claim_of(inherited, assignment.id, {}), gpus,
                    lease::describe_process(arena, facts.context), lease);
  if (rejoined.result == 0) return {leave_to_process(arena, lease)};
  return {inherited, rejoined.result == -EBUSY ? rejoined.rival : ""};
}

}  // namespace gpushim
