// Reads what the waiters who go first must be left. lease/rules/promises.h has the rules.
#include "lease/attempt.h"

#include "lease/rules/turns.h"

namespace gpushim::lease {
namespace {

struct Queue {
  List<TicketName> names;
  List<Waiter> waiters;
};

Queue read_queue(Arena& arena, int directory, const Ledger& ledger, const TicketName& own, Sweeper* sweeper) {
  Queue queue{List<TicketName>(arena), List<Waiter>(arena)};
  for (const TicketName& name : tickets_among(arena, ledger.other_names())) {
    const ProbedFile ticket(directory, name.c_str());
    if (sweeper != nullptr) sweeper->sweep(ticket);
    const struct stat& status = ticket.status();
    if (!ticket.alive() || (name != own && (is_stopped(status, kHeartbeat) || is_cancelled(status))))
      continue;
    const TurnMark turn = turn_of(ticket.fd());
    const uid_t owner = ticket.owner(arena);
    const auto* same_user = std::find_if(queue.waiters.begin(), queue.waiters.end(),
                                         [&](const Waiter& waiter) { return waiter.user == owner; });
    const uint64_t held = same_user != queue.waiters.end() ? same_user->held : ledger.held_by(owner);
    queue.names.push(name);
    queue.waiters.push({owner, held, turn.since, turn.is_overdue, ticket.details(arena).goes_first});
  }
  return queue;
}

QueuedRequest read_queued_request(Arena& arena, int directory, const TicketName& name, uid_t user,
                                  Span<Uuid> gpus) {
  const ProbedFile ticket(directory, name.c_str());
  List<int> wanted(arena);
  for (int gpu = 0; gpu < count_of(gpus); ++gpu) {
    if (wants(ticket.fd(), gpus[gpu])) wanted.push(gpu);
  }
  const Details asked = ticket.details(arena);
  return {.user = user,
          .hold_tag = asked.hold_tag,
          .uses_reservations = asked.pid != 0 && !asked.keeps_numbering,  // a reservation is for no process
          .gpus = asked.gpus,
          .share = asked.share,
          .wanted = wanted,
          .wanted_elsewhere = std::max(0, count_wanted(ticket.fd()) - count_of(wanted)),
          .seconds_allowed = asked.seconds_allowed,
          .id = id_of(name)};
}

RunningClaim read_running_claim(const Ledger& ledger, const Entry& entry, int gpu) {
  const Details details = ledger.details_of(entry);
  RunningClaim claim{.gpu = gpu, .is_sublease = entry.claim.kind == Kind::sublease};
  if (details.seconds_allowed > 0)
    claim.seconds_left = std::max<int64_t>(
        0, entry.since / sys::kSecond + static_cast<int64_t>(details.seconds_allowed) - sys::unix_time());
  // A full file system may have lost the mark.
  if (details.is_backfilled || details.pid == 0) claim.seconds_left = 0;
  return claim;
}

}  // namespace

Span<Promise> read_promises(Arena& arena, const Directory& directory, const LeaseRequest& request,
                            const Ledger& ledger, const TicketName& own, Sweeper* sweeper) {
  const Queue queue = read_queue(arena, directory.fd(), ledger, own, sweeper);
  const Span<int> ahead = waiters_ahead_of(arena, queue.waiters, index_of(queue.names, own));
  if (ahead.empty()) return {};
  List<Uuid> gpus(arena, uuids_of(arena, request.pool));
  List<KeptGpu> kept(arena);
  List<RunningClaim> running(arena);
  for (const Entry& entry : ledger) {
    const Claim& claim = entry.claim;
    const bool bears_on_backfill = request.details.seconds_allowed > 0 && claim.kind != Kind::reservation &&
                                   claim.kind != Kind::released;
    if (!has_keeper(claim.kind) && !bears_on_backfill) continue;
    if (!contains(gpus, claim.uuid)) gpus.push(claim.uuid);
    if (bears_on_backfill) running.push(read_running_claim(ledger, entry, index_of(gpus, claim.uuid)));
    if (!has_keeper(claim.kind)) continue;
    kept.push({index_of(gpus, claim.uuid), entry.owner, claim.share,
               claim.kind == Kind::hold ? tag_of(claim.id) : 0});
  }
  List<QueuedRequest> queued(arena);
  for (const int index : ahead)
    queued.push(
        read_queued_request(arena, directory.fd(), queue.names[index], queue.waiters[index].user, gpus));
  const Requester requester{sys::uid(), request.holds.has_any ? request.holds.tag : 0,
                            request.uses_reservations(), request.is_sublease()};
  return find_promises(arena, requester, queued, kept, running);
}

}  // namespace gpushim::lease
