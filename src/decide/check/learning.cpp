#include "decide/check/learning.h"

#include "known/saved_text.h"

namespace gpushim {
namespace {

// A saved assignment holds only on the host that made it, but a host can be renamed under a running job.
bool inherits_lease_under_other_name(Arena& arena, const Facts& facts, Leases& leases) {
  if (facts.plan.saved) return false;
  const std::optional<SavedAssignment> saved = parse_saved(arena, facts.context.saved);
  return saved && saved->lease && saved->scope.host != hash_text(facts.context.host) &&
         leases.is_live(arena, facts, *saved);
}

// Ranks that divide a whole node by number are on distinct GPUs even after the numbers have moved down. Most
// of them never learn of the skipped card. One that does must keep its number too, if that still names a GPU,
// or it would move in with a neighbour and leave another GPU idle.
bool keeps_its_numbers(const Facts& facts, const SavedAssignment& saved) {
  if (saved.pool_size != saved.presumed_gpus) return false;
  if (const int shown = facts.evidence.devices_shown.value_or(0); shown > 0)
    return is_part_of(saved.assigned, first_entries(saved.visible, shown));
  const Machine& machine = facts.machine;
  const int working = count_of(machine.gpus);
  return parse_int(saved.visible).value_or(working) < working && !machine.mps_running &&
         !machine.has_instances();
}

// A site's wrapper may hand a rank of a lease to the MPS daemon of another GPU than its own.
bool was_sent_to_other_daemon(const Machine& machine, const SavedAssignment& saved) {
  if (!machine.served_by_later_mps || saved.assigned_by != AssignedBy::rank || saved.view != View::only)
    return false;
  return std::ranges::none_of(machine.gpus, [&](const Gpu& gpu) {
    return contains(*machine.served_by_later_mps, gpu.uuid) &&
           position_in(saved.assigned, Text<16>() << gpu.index) >= 0;
  });
}

bool is_saved_outdated(const Facts& facts) {
  const Machine& machine = facts.machine;
  const std::optional<SavedAssignment>& saved = facts.plan.saved;
  if (facts.plan.action != Action::keep || !saved || !machine.listed || !facts.context.may_ask_driver)
    return false;
  // The rank was kept to its own partition until the driver could say whether it shows several.
  if (machine.shows_mig_pool) return !facts.evidence.driver_is_running();
  if (was_sent_to_other_daemon(machine, *saved)) return true;
  if (saved->presumed_gpus == 0) return false;
  const bool has_other_count = saved->presumed_gpus != count_of(machine.gpus);
  const bool numbered_partitioned_cards =
      machine.has_mig && !saved->before.text && has_integer_entries(saved->visible);
  return (has_other_count || numbered_partitioned_cards) && !keeps_its_numbers(facts, *saved);
}

// The driver reads a list up to the first number that names no GPU. If that is the very first, it does not
// start, and can be given another list. If the list is the whole pool in order, it shows all that there is.
// In any other case it may start with some of the process's GPUs missing, and then it is too late.
bool can_recover_from_skipped_card(const Facts& facts, const Assignment& assignment, int pool_size) {
  const Pool& pool = facts.pool;
  // An inherited assignment's pool is the very list that the process sees.
  const Span<int> seen = assignment.shown.empty() ? assignment.positions : assignment.shown;
  const bool is_kept = facts.plan.action == Action::keep;
  const int length = is_kept ? pool.size() : count_of(seen);
  const auto number_at = [&](int device) {
    return parse_int(pool[is_kept ? device : seen[device]].spelling).value_or(-1);
  };
  bool begins_with_highest = true;
  bool ascends = true;
  for (int device = 1; device < length; ++device) {
    begins_with_highest &= number_at(device) <= number_at(0);
    ascends &= number_at(device) > number_at(device - 1);
  }
  const bool needs_only_first = facts.plan.view == View::first && assignment.positions.size() == 1;
  return begins_with_highest || (ascends && length == pool_size) || needs_only_first;
}

bool must_check_cards_first(const Facts& facts, const Assignment& assignment) {
  const Plan& plan = facts.plan;
  // A lease has checked its own cards, and before cuInit there is still time.
  if (!assignment.is_assigned() || assignment.lease || plan.pool.for_lease ||
      facts.context.stage != Stage::init || facts.context.is_late || !facts.machine.listed)
    return false;
  const SavedAssignment* kept = plan.action == Action::keep && plan.saved ? &*plan.saved : nullptr;
  const int pool_size = kept != nullptr ? kept->pool_size : facts.pool.size();
  const bool has_own_list = (kept != nullptr ? kept->before : plan.pool.list).text.has_value();
  const bool has_whole_node = pool_size == count_of(facts.machine.gpus);
  // Where particular cards were named, by the user or by an allocation, a number that moves is the wrong GPU.
  if (facts.settings.is_set(Setting::devices) || (!has_whole_node && !has_own_list)) return true;
  if (!has_whole_node) return false;
  // More ranks than cards suggests that the cards are partitioned.
  const int ranks = kept != nullptr ? kept->rank.size : plan.rank.value_or(Rank()).size;
  if (facts.machine.may_hide_partitions && ranks > pool_size) return true;
  return !can_recover_from_skipped_card(facts, assignment, pool_size);
}

// The kernel's listing is right if the graphics driver has started each of its cards, and if an inherited
// lease is on the GPUs that the listing gives for its numbers.
bool graphics_contradict_listing(const Facts& facts, Span<Uuid> devices) {
  const std::optional<SavedAssignment>& saved = facts.plan.saved;
  const auto is_missing = [&](const Gpu& gpu) { return !contains(devices, gpu.uuid); };
  const auto is_outside_lease = [&](const PoolEntry& entry) {
    return saved && saved->lease && entry.identified() && has_word(saved->assigned, entry.spelling, ',') &&
           !has_word(saved->lease.uuids, entry.gpu->uuid, ',');
  };
  return (!facts.machine.is_surveyed && std::ranges::any_of(facts.machine.gpus, is_missing)) ||
         std::ranges::any_of(facts.pool.entries, is_outside_lease);
}

bool has_checked_cards(const Facts& facts) {
  return facts.evidence.listing_is_doubted || facts.machine.is_surveyed;
}

}  // namespace

Evidence learn_from_saved(Arena& arena, const Facts& facts, Leases& leases) {
  Evidence evidence = facts.evidence;
  evidence.lease_is_here = evidence.lease_is_here || inherits_lease_under_other_name(arena, facts, leases);
  if (is_saved_outdated(facts)) evidence.saved_is_outdated = evidence.listing_is_doubted = true;
  if (const auto& devices = facts.context.graphics_devices)
    evidence.listing_is_doubted |= graphics_contradict_listing(facts, *devices);
  return evidence;
}

Evidence learn_from_assignment(const Facts& facts, const Assignment& assignment) {
  Evidence evidence = facts.evidence;
  evidence.launch_needs_identity |= assignment.needs_identity;
  if (facts.context.may_ask_driver && !facts.context.graphics_devices && !has_checked_cards(facts))
    evidence.listing_is_doubted =
        assignment.lease_result == LeaseResult::unusable_gpu || must_check_cards_first(facts, assignment);
  return evidence;
}

Evidence learn_from_driver(const Facts& facts, const Assignment& assignment, const DriverAnswer& answer,
                           const DriverCheck& check) {
  Evidence evidence = facts.evidence;
  const bool is_surprise = answer.state == DriverAnswer::found_no_gpu || check.agreement == Agreement::wrong;
  if (is_surprise && assignment.is_assigned() && facts.machine.listed && !has_checked_cards(facts)) {
    evidence.listing_is_doubted = true;
    evidence.devices_shown = count_of(answer.devices);
  }
  return evidence;
}

}  // namespace gpushim
