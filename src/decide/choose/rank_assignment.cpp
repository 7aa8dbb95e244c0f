// The assignment of a process that has a rank.
#include "decide/choose/assignment.h"

#include "base/catalogue.h"
#include "decide/choose/launch_gpus.h"
#include "decide/choose/leases.h"
#include "decide/choose/surroundings.h"
#include "decide/choose/views.h"
#include "model/index_ranges.h"
#include "model/vendor.h"

namespace gpushim {
namespace {

// What each step below needs to know.
struct Ranking {
  Arena& arena;
  const Facts& facts;
  const Rank& rank;
  TaskBinding task;
  List<Diagnostic>& warnings;

  const Settings& settings() const { return facts.settings; }
  const Pool& pool() const { return facts.pool; }
  AssignedBy parent() const { return facts.plan.parent_assigned_by; }
  bool is_launcher() const { return facts.context.program.is_launcher; }
  // A launcher sees only its portion, because its own ranks count from 0 again.
  bool sees_by_rank() const {
    return facts.plan.view == View::rank && !is_launcher() &&
           (!facts.context.vendor->names_partitions(pool().spelled) || facts.machine.shows_mig_pool);
  }
  // The first rank speaks for the node. A site's default is not this job's wish, and so draws no line.
  void say_not_applied(Setting setting, const Message& why, Argument detail = "") const {
    if (rank.number == 0 && settings().set_by_user(setting))
      warnings.push(diagnose(arena, why, {spec_of(setting).flag, settings().text(setting), detail}));
  }
};

// A number, kSplitGpus or kAllGpus.
int gpus_wanted(const Ranking& r) {
  if (r.is_launcher() && r.rank.size > 0) return kSplitGpus;
  // The parent already applied --gpus, so inner ranks divide its GPUs. A launcher's portion ignored --gpus,
  // which is meant for its ranks.
  const bool parent_applied_it = r.parent() == AssignedBy::rank || r.parent() == AssignedBy::lease;
  const bool is_set =
      r.task.gpus_asked > 0 ? r.settings().is_firm(Setting::gpus) : r.settings().is_set(Setting::gpus);
  if (!parent_applied_it && is_set) return r.settings().gpus();
  // A rank that sees the whole pool finds its GPU by its number, so it must be exactly there.
  if (r.parent() != AssignedBy::nothing) return r.sees_by_rank() || r.rank.before > 0 ? 1 : kSplitGpus;
  if (r.task.gpus_asked > 0 && r.task.gpus_asked <= r.pool().size()) return r.task.gpus_asked;
  const bool divides = r.task.is_for_tasks && r.rank.size > 0 && !r.task.pool_is_partial &&
                       r.facts.plan.view == View::only && r.settings().map() != Map::list;
  return divides ? kSplitGpus : 1;
}

// A site writes its list for whole nodes. A job with other GPUs, or with more ranks, is placed without it.
bool is_site_list_for_other_job(const Ranking& r) {
  if (r.settings().map() != Map::list || r.settings().is_firm(Setting::map)) return false;
  int items = 0;
  int highest = 0;
  for_each_item(r.settings().text(Setting::map), [&](const ListItem& item) {
    ++items;
    highest = std::max(highest, item.index);
    return true;
  });
  return highest != r.pool().size() - 1 || gpus_wanted(r) != 1 ||
         std::max(r.rank.size, r.rank.number + 1) > items;
}

// Without a size, every rank would have to wait in case another comes.
bool is_closest_by_default(const Ranking& r) {
  return (!r.settings().is_set(Setting::map) || is_site_list_for_other_job(r)) && r.rank.size > 0 &&
         r.rank.before == 0 && !r.task.pool_is_partial && !r.settings().binds_cpus() &&
         has_nearer_gpus(locality_of(r.arena, r.facts));
}

Map map_wanted(const Ranking& r) {
  const Map map = is_closest_by_default(r)        ? Map::closest
                  : is_site_list_for_other_job(r) ? Map::block
                                                  : r.settings().map();
  // A list of positions is meant for the outermost ranks that use the GPUs themselves.
  if (map == Map::list && (r.is_launcher() || r.parent() == AssignedBy::rank)) return Map::block;
  // A program that numbers its own children, or has picked GPUs for them, expects them in its own order.
  const bool program_has_chosen =
      r.rank.launcher->is_set_by_scripts || r.pool().spelled != r.pool().before_devices;
  if (r.sees_by_rank() && r.parent() != AssignedBy::nothing && program_has_chosen) return Map::cyclic;
  // Spawned ranks continue cyclically, because earlier ranks cannot move.
  return map == Map::block && (r.sees_by_rank() || r.rank.before > 0) ? Map::cyclic : map;
}

Result<Placement> set_up_placement(const Ranking& r, int available) {
  Placement placement{available,     r.task.pool_is_partial ? 0 : r.rank.size, gpus_wanted(r),
                      map_wanted(r), r.settings().text(Setting::map),          r.pool().spelled};
  if (placement.gpus == kAllGpus)
    return Placement{placement.pool_size, placement.local_size, placement.pool_size};
  if (placement.gpus == kSplitGpus) {
    if (r.rank.size == 0 && r.parent() == AssignedBy::nothing)
      return diagnose(r.arena, msg::kSplitNeedsSize, {r.rank.variable});
    placement.gpus = even_split(placement.pool_size, placement.local_size);
  }
  if (placement.gpus > placement.pool_size) return too_few_gpus(r.arena, r.facts, placement.gpus);
  return placement;
}

// Meets the launch's other ranks, if their CPUs can make a difference. Empty if the ranks go in order
// instead.
Rendezvous exchange_cpus(const Ranking& r, Placement& placement, const Locality& locality, Leases& leases) {
  if (placement.map != Map::closest) return {};
  const bool cpus_matter = placement.groups() > 1 && has_nearer_gpus(locality) && !r.arena.exhausted();
  // Under the view `rank`, rank r's GPU is device r modulo the count. So if ranks must share, that alone
  // decides who shares with whom, and their CPUs cannot.
  if (r.sees_by_rank() && placement.is_crowded(r.rank.number)) {
    if (cpus_matter) r.say_not_applied(Setting::map, msg::kViewDecidesSharing);
    placement.map = Map::cyclic;
    return {};
  }
  if (!cpus_matter) return {};

  const auto cpu_masks = r.rank.launcher->cpu_masks;
  const Span<Pinning> published =
      published_pinnings(r.arena, cpu_masks != nullptr ? cpu_masks(r.facts.context.environment) : "",
                         placement.local_size, r.rank.number, locality.cpus);
  const Pinning own{r.rank.on_node(), describe_cpus(r.arena, locality.cpus)};
  // By default, one rank to which all GPUs are equally near is enough for all to go in order, so it need not
  // wait.
  const auto ends_search = [&](const Pinning& pinning) {
    const Span<int> distances =
        distances_to_gpus(r.arena, locality, CpuSet::from_list(pinning.cpus).value_or(CpuSet()));
    return r.settings().map() != Map::closest &&
           std::ranges::all_of(distances, [&](int distance) { return distance == distances[0]; });
  };
  // Ranks that know all the masks go to the rendezvous too, for the sake of any that has been pinned anew.
  Rendezvous rendezvous =
      leases.meet(r.arena, r.facts,
                  {r.rank.variable,
                   hash_text(r.pool().spelled, uint64_t{r.settings().users_digest()} << 9 | placement.gpus),
                   placement.local_size, own.rank, published.empty() ? Span<Pinning>(&own, 1) : published,
                   !ends_search(own)});
  if (rendezvous.error != 0 && published.empty())
    r.say_not_applied(Setting::map, msg::kRanksCannotMeet, describe_error(rendezvous.error));
  if (rendezvous.error != 0) rendezvous.on_time = published;
  return std::ranges::any_of(rendezvous.on_time, ends_search) ? Rendezvous() : rendezvous;
}

// How many GPUs the launch's ranks want between them, as far as this one can tell.
int gpus_needed(const Ranking& r, const Placement& placement) {
  const int64_t ranks = std::max(placement.local_size, r.rank.number + 1) + r.rank.before;
  return static_cast<int>(std::min<int64_t>(ranks, placement.groups())) * placement.gpus;
}

// With fewer than this, ranks would share a GPU that they would not share on an idle node, and nobody has
// said that they may.
int fewest_gpus_that_do(const Ranking& r, const Placement& placement) {
  const bool may_share = r.settings().set_by_user(Setting::map) && placement.map != Map::closest;
  if (gpus_wanted(r) == kAllGpus) return 1;
  if (gpus_wanted(r) == kSplitGpus) return std::min(std::max(placement.local_size, 1), placement.pool_size);
  return may_share || r.settings().mps() || placement.local_size == 0 ? placement.gpus
                                                                      : gpus_needed(r, placement);
}

// The GPUs of every rank of this launch.
struct RankGroups {
  const Ranking& r;
  Placement placement;         // over `order`
  Span<int> order;             // the launch's GPUs, as positions in the pool
  Span<RankPlacement> placed;  // where --map closest applies

  Span<int> in_pool(Span<int> places) const {
    List<int> positions(r.arena);
    for (const int place : places) positions.push(order[place]);
    return positions;
  }

  // As places in `order`. With an error, the value is empty.
  Result<Span<int>> of(int rank) const {
    if (placed.empty())
      return place_rank(r.arena, placement, placement.map == Map::cyclic ? rank + r.rank.before : rank);
    const auto member = std::ranges::find(placed, rank + r.rank.before, &RankPlacement::rank);
    if (member == placed.end()) return Span<int>();  // it has not come yet
    return consecutive_positions(r.arena, member->group * placement.gpus, placement.gpus);
  }

  // As many as there are, or else as could be.
  int ranks() const {
    if (placement.local_size > 0) return placement.local_size;
    return placed.empty() ? placement.groups() : std::ranges::max(placed, {}, &RankPlacement::rank).rank + 1;
  }

  Span<Span<int>> all() const {
    List<Span<int>> gpus(r.arena);
    for (int rank = 0; rank < std::min<int>(ranks(), kMaxCpus); ++rank) gpus.push(in_pool(*of(rank)));
    return gpus;
  }

  // Without a size, any of them may turn out to be needed.
  Span<int> taken() const {
    if (placement.local_size == 0) return order;
    if (placement.map != Map::list) return order.first(std::min(gpus_needed(r, placement), count_of(order)));
    List<int> positions(r.arena);
    for (const Span<int> gpus : all()) {
      for (const int position : gpus) {
        if (!contains(positions, position)) positions.push(position);
      }
    }
    return positions;
  }
};

Result<Span<int>> order_by_rank(const RankGroups& groups) {
  const Ranking& r = groups.r;
  RankOrder order(r.arena, groups.placement);
  // Without a size, a list says how many ranks there are.
  const int ranks = groups.placement.map == Map::list && r.rank.size == 0 ? int{kMaxGpus} : groups.ranks();
  for (int rank = 0; rank < std::min<int>(ranks, kMaxGpus); ++rank) {
    if (!order.put(rank, *groups.of(rank)))
      return diagnose(r.arena, msg::kMapHasNoOrder,
                      {r.settings().text(Setting::map), rank, order.slot_of(rank)});
  }
  return order.finish();
}

// GPUSHIM_WAIT is not among these, since a site may set it for everyone.
void warn_of_lease_settings(const Ranking& r) {
  if (r.rank.number != 0 || r.parent() != AssignedBy::nothing) return;
  for (const Setting setting : {Setting::min_free, Setting::share}) {
    if (r.settings().set_by_user(setting))
      r.warnings.push(
          diagnose(r.arena, msg::kNeedsLock, {spec_of(setting).variable, r.settings().text(setting)}));
  }
}

// Adds what every rank gets. `groups` is null when the scheduler chose the GPUs.
Assignment finish(const Ranking& r, Assignment assignment, const RankGroups* groups) {
  warn_of_lease_settings(r);
  assignment.warnings = r.warnings;
  if (!wants_surroundings(r.facts)) return assignment;
  return with_surroundings(r.arena, r.facts, r.rank, assignment,
                           groups != nullptr ? groups->all() : Span<Span<int>>());
}

// `--map block` only says that sharing is meant, and a task that is alone has nobody to change places with.
Assignment adopt_schedulers_choice(const Ranking& r, string_view reason) {
  const string_view scheduler = r.rank.launcher->name;
  const int gpus = r.settings().gpus();
  if (r.settings().map() != Map::block && r.rank.size != 1)
    r.say_not_applied(Setting::map, msg::kTaskIsBound, scheduler);
  if (gpus > 0 && gpus != r.pool().size() && !r.is_launcher())
    r.say_not_applied(Setting::gpus, msg::kTaskIsBound, scheduler);
  return finish(r,
                {.reason = r.arena.concat(reason, ", as ", scheduler, " gave it"),
                 .positions = consecutive_positions(r.arena, 0, r.pool().size()),
                 .is_adopted = true,
                 .may_overlap = true},
                nullptr);
}

// Some launchers may give each rank a list of its own, or the ranks on each socket one, and nothing says so.
// So the ranks compare their lists. Returns this rank's number and size among those that have its list, or
// nothing if all seem to have it.
std::optional<Rank> rank_within_list(const Ranking& r, Leases& leases) {
  const bool lists_may_differ =
      r.task.pool_is_partial || (r.rank.launcher->may_give_own_list && r.facts.plan.pool.list.text);
  if (!lists_may_differ || r.parent() != AssignedBy::nothing || r.pool().size() == 1) return {};
  const Pinning own{r.rank.number, "", digest_of_gpus(r.pool().entries)};
  // Without a size, the first two ranks speak for all.
  const Rendezvous met = leases.meet(
      r.arena, r.facts,
      {r.rank.variable, hash_text("lists"), r.rank.size > 0 ? r.rank.size : 2, own.rank, {&own, 1}});
  List<Pinning> all(r.arena, met.on_time);
  std::ranges::sort(all, {}, &Pinning::rank);
  all.append(met.late);
  Rank within = r.rank;
  within.size = 0;
  for (const Pinning& other : all) {
    if (other.rank == own.rank) within.number = within.size;
    within.size += other.pool == own.pool ? 1 : 0;
  }
  if (within.size == count_of(all)) return {};
  if (within.size > 1 && count_of(met.on_time) != r.rank.size) within.size = 0;
  return within;
}

Assignment refuse_for_leases(const Ranking& r, int needed, const LaunchGpus& gpus) {
  const string_view remedy = r.rank.launcher->numbers_each_step_anew
                                 ? "'srun gpushim run -- PROGRAM'"
                                 : "'gpushim run' in front of the launcher";
  return Assignment::refusal(diagnose(r.arena, msg::kTooFewFreeGpus,
                                      {needed, gpus.order.size(), r.pool().spelled, gpus.holder, remedy}),
                             LeaseResult::busy);
}

// The launch takes the pool's least wanted GPUs. Those are cut into groups of --gpus, and the map gives each
// rank a group. The view then orders what the rank sees, and its CPUs and NIC follow from its GPUs.
Assignment place_among_ranks(const Ranking& r, TextBuilder reason, Leases& leases) {
  Arena& arena = r.arena;
  const Facts& facts = r.facts;
  const Rank& rank = r.rank;
  const Result<Placement> wanted = set_up_placement(r, r.pool().size());
  if (!wanted) return Assignment::refusal(wanted.error());
  Placement placement = *wanted;
  const Locality locality = locality_of(arena, facts);
  const Rendezvous met = exchange_cpus(r, placement, locality, leases);
  const int least = fewest_gpus_that_do(r, placement);
  const LeastWantedGpus chooser(
      arena, placement, gpus_needed(r, placement), least, locality,
      count_of(met.on_time) == placement.local_size ? met.on_time : Span<Pinning>());
  const LaunchGpus gpus = placement.map == Map::list
                              ? LaunchGpus{consecutive_positions(arena, 0, placement.pool_size)}
                              : leases.agree_on_gpus(arena, facts, chooser);
  if (gpus.needs_identity) return {.outcome = Outcome::needs_driver, .needs_identity = true};
  if (count_of(gpus.order) < least && placement.map != Map::list) return refuse_for_leases(r, least, gpus);
  const Placement on_available = *set_up_placement(r, count_of(gpus.order));
  placement.pool_size = on_available.pool_size;
  placement.gpus = on_available.gpus;

  // Without a size, any GPU may turn out to be needed.
  Placement on_taken = placement;
  if (placement.local_size > 0) on_taken.pool_size = gpus_needed(r, placement);
  // An MPS server opens a context on every GPU that its clients see.
  if (facts.settings.mps() && placement.map != Map::list) placement = on_taken;
  const Span<RankPlacement> placed =
      met.on_time.empty() ? Span<RankPlacement>()
                          : place_closest(arena, on_taken, within(arena, locality, gpus.order), met);
  const RankGroups groups{r, placement, gpus.order, placed};
  if (is_site_list_for_other_job(r)) reason << ", without the site's map, which does not fit this job";
  if (!placed.empty()) reason << ", closest to its CPUs";
  if (!placed.empty() && count_of(placed) < placement.local_size)
    reason << ", having heard from " << placed.size() - 1 << " other rank(s)";
  const Result<Span<int>> own = groups.of(rank.number);
  if (!own) return Assignment::refusal(own.error());
  if (own->empty())
    return {
        .outcome = Outcome::left_alone, .reason = reason << ", which --map gives no GPU", .hides_gpus = true};

  Result<Span<int>> shown = Span<int>();
  if (r.sees_by_rank()) shown = order_by_rank(groups);
  if (facts.plan.view == View::first) shown = own_first(arena, *own, placement.pool_size);
  if (!shown) return Assignment::refusal(shown.error());
  const bool is_crowded = placement.is_crowded(rank.on_node());
  const bool names_sharing =
      facts.settings.set_by_user(Setting::map) && (is_crowded || placement.map != Map::closest);
  return finish(r,
                {.reason = reason,
                 .positions = groups.in_pool(*own),
                 .shown = groups.in_pool(*shown),
                 .of_launch = groups.taken(),
                 .exclusive_ranks = placement.groups(),
                 .means_to_share = names_sharing || gpus_wanted(r) == kAllGpus || r.task.pool_is_partial,
                 .may_overlap = placement.local_size == 0 || is_crowded || placement.map == Map::list ||
                                r.parent() == AssignedBy::rank},
                &groups);
}

}  // namespace

// If a scheduler has bound the task already, it keeps its GPUs. Otherwise every rank works out the whole
// launch's placement, from the same settings and from what the ranks have agreed on.
Assignment place_by_rank(Arena& arena, const Facts& facts, const Rank& rank, Leases& leases) {
  // Under device cgroups Slurm may leave the variable unset and hide the other GPUs, so the pool is counted.
  const bool is_outermost = facts.plan.parent_assigned_by == AssignedBy::nothing;
  const int given = count_entries(facts.pool.before_devices);
  List<Diagnostic> warnings(arena);
  const Ranking r{
      arena, facts, rank,
      is_outermost ? rank.launcher->binding_of_task(facts.context.environment, given) : TaskBinding(),
      warnings};
  TextBuilder reason(arena);
  reason << "rank " << rank.number;
  if (rank.size > 0) reason << " of " << rank.size;
  reason << " by " << rank.variable;
  if (r.task.is_bound) return adopt_schedulers_choice(r, reason);
  const std::optional<Rank> within_list = rank_within_list(r, leases);
  if (within_list && within_list->size == 1) return adopt_schedulers_choice(r, reason);
  // A program that selects by rank counts the node's ranks, whatever list each of them has.
  if (!within_list || r.sees_by_rank()) return place_among_ranks(r, reason, leases);
  return place_among_ranks(
      {arena, facts, *within_list, {.gpus_asked = r.task.gpus_asked, .is_for_tasks = true}, warnings}, reason,
      leases);
}

}  // namespace gpushim
