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
  for (const TicketName& name : list_tickets(arena, directory)) {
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
    queue.waiters.push({owner, held, turn.since, turn.is_overdue});
  }
  return queue;
}

QueuedRequest read_queued_request(Arena& arena, const ProbedFile& ticket, uid_t user, Span<Uuid> gpus) {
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
          .wanted_elsewhere = std::max(0, count_wanted(ticket.fd()) - count_of(wanted))};
}

}  // namespace

Span<Promise> read_promises(Arena& arena, const Directory& directory, const LeaseRequest& request,
                            const Ledger& ledger, const TicketName& own, Sweeper* sweeper) {
  const Queue queue = read_queue(arena, directory.fd(), ledger, own, sweeper);
  const int own_index = index_of(queue.names, own);
  const Span<int> ahead = own_index >= 0 ? waiters_ahead_of(arena, queue.waiters, own_index)
                                         : consecutive_positions(arena, 0, count_of(queue.names));
  if (ahead.empty()) return {};
  List<Uuid> gpus(arena, uuids_of(arena, request.pool));
  List<KeptGpu> kept(arena);
  for (const Entry& entry : ledger) {
    const Claim& claim = entry.claim;
    if (!has_keeper(claim.kind)) continue;
    if (!contains(gpus, claim.uuid)) gpus.push(claim.uuid);
    kept.push({index_of(gpus, claim.uuid), entry.owner, claim.share,
               claim.kind == Kind::hold ? tag_of(claim.id) : 0});
  }
  List<QueuedRequest> queued(arena);
  for (const int index : ahead)
    queued.push(read_queued_request(arena, ProbedFile(directory.fd(), queue.names[index].c_str()),
                                    queue.waiters[index].user, gpus));
  const Requester requester{sys::uid(), request.holds.has_any ? request.holds.tag : 0,
                            request.uses_reservations(), request.is_sublease()};
  return find_promises(arena, requester, queued, kept);
}

}  // namespace gpushim::lease
