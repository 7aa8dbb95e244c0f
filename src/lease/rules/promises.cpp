#include "lease/rules/promises.h"

namespace gpushim {
namespace {

struct Rules {
  const Requester& requester;
  Span<KeptGpu> kept;

  bool is_reserved_for(uint32_t user, int gpu) const {
    return std::ranges::any_of(
        kept, [&](const KeptGpu& one) { return one.gpu == gpu && one.hold_tag == 0 && one.owner == user; });
  }

  bool is_held_against(const QueuedRequest& request, int gpu) const {
    return std::ranges::any_of(kept, [&](const KeptGpu& one) {
      const bool is_its_own = one.hold_tag == request.hold_tag && one.owner == request.user;
      return one.gpu == gpu && one.hold_tag != 0 && !is_its_own;
    });
  }

  bool shares_holds(const QueuedRequest& request) const {
    return request.user == requester.user && request.hold_tag != 0 && request.hold_tag == requester.hold_tag;
  }

  bool is_barred_by_reservations(const QueuedRequest& request, int gpu) const {
    uint64_t reserved = 0;
    for (const KeptGpu& one : kept) {
      const bool is_its_own = one.owner == request.user && request.uses_reservations;
      if (one.gpu == gpu && one.hold_tag == 0 && !is_its_own) reserved += one.share;
    }
    return reserved > 0 && reserved + std::max(request.share, 1U) > kWholeGpu;
  }
};

}  // namespace

Span<Promise> find_promises(Arena& arena, const Requester& requester, Span<QueuedRequest> ahead,
                            Span<KeptGpu> kept, Span<RunningClaim> running) {
  const Rules rules{requester, kept};
  Forecast forecast(arena, running);
  List<Promise> promises(arena);
  // A script doesn't keep GPUs for a waiter that holds block. If they are its own, that would deadlock at
  // once, and otherwise as soon as the other script did the same. The same goes for anyone else who wants
  // those GPUs, because they yield to that waiter.
  List<int> exempt(arena);
  for (const QueuedRequest& request : ahead) {
    if (requester.is_sublease && !rules.shares_holds(request)) continue;
    List<int> usable(arena);
    int held = 0;
    for (const int gpu : request.wanted) {
      if (rules.is_barred_by_reservations(request, gpu)) continue;
      usable.push(gpu);
      held += requester.hold_tag != 0 && rules.is_held_against(request, gpu) ? 1 : 0;
    }
    const int spare = count_of(usable) + request.wanted_elsewhere - std::max(request.gpus, 1);
    if (spare < 0) continue;
    if (held > spare || (held > 0 && request.gpus == 0)) {
      exempt.append(usable);
      continue;
    }
    const uint64_t starts_in = forecast.add_waiter({.gpus = usable,
                                                    .needed = count_of(usable) - spare,
                                                    .takes_whole_gpus = request.share == kWholeGpu,
                                                    .is_inside_hold = request.hold_tag != 0,
                                                    .seconds_allowed = request.seconds_allowed});
    const auto is_askers_alone = [&](int gpu) {
      return requester.uses_reservations && request.user != requester.user &&
             rules.is_reserved_for(requester.user, gpu);
    };
    usable.resize(std::remove_if(usable.begin(), usable.end(), is_askers_alone) - usable.begin());
    promises.push({usable, std::max(request.gpus, 1), request.id, starts_in});
  }
  for (Promise& promise : promises) {
    List<int> left(arena);
    for (const int gpu : promise.gpus) {
      if (!contains(exempt, gpu)) left.push(gpu);
    }
    promise.gpus = left;
  }
  return promises;
}

Span<int> gpus_to_drain(Arena& arena, Span<Promise> promises, Span<Availability> gpus, Span<int> joinable) {
  List<int> drained(arena);
  for (const Promise& promise : promises) {
    List<int> candidates(arena);
    for (const int gpu : promise.gpus) {
      const bool may_drain = contains(joinable, gpu) && gpus[gpu].has_only_joiners;
      if (gpu < count_of(gpus) && (may_drain || gpus[gpu].leased == 0) && !contains(drained, gpu))
        candidates.push(gpu);
    }
    // The least used stay the least used, because nobody joins them.
    drained.append(least_leased(arena, {std::min(promise.needed, count_of(candidates))}, gpus, candidates));
  }
  return drained;
}

}  // namespace gpushim
