#include "decide/pool/make_pool.h"

#include <algorithm>

#include "base/catalogue.h"
#include "decide/pool/program_override.h"
#include "known/schedulers/allocation.h"
#include "model/index_ranges.h"

namespace gpushim {
namespace {

bool repeats(Span<PoolEntry> entries, const PoolEntry& entry) {
  return std::any_of(entries.begin(), entries.end(), [&](const PoolEntry& earlier) {
    return entry.gpu != nullptr ? earlier.gpu == entry.gpu : earlier.spelling == entry.spelling;
  });
}

Pool pool_of(Arena& arena, Span<PoolEntry> entries) {
  const string_view spelled = spell(arena, entries);
  return {.entries = entries, .spelled = spelled, .before_devices = spelled};
}

Pool stopped(Pool pool, Outcome outcome, const Diagnostic& error = {}) {
  pool.stop = {outcome, error};
  return pool;
}

// An index cannot name a MIG instance, and MPS gives its clients numbers of its own.
bool must_spell_uuids(const Machine& machine) { return machine.has_mig || machine.mps_running; }

Pool list_whole_machine(Arena& arena, const Machine& machine, const Allocation& allocation,
                        bool has_spares = false) {
  const bool by_uuid = must_spell_uuids(machine);
  List<PoolEntry> entries(arena);
  for (const Gpu& gpu : machine.gpus) {
    if (allocation.gpus.empty() ? has_spares || !gpu.is_spare
                                : contains(allocation.gpus, &gpu - machine.gpus.data()))
      entries.push({by_uuid ? arena.concat(gpu.full_uuid()) : arena.concat(gpu.index), &gpu});
  }
  Pool pool = pool_of(arena, entries);
  pool.needs_pci_order = !by_uuid;
  pool.allocated_by = allocation.variable;
  return pool;
}

// A script that writes "0,1" means its job's first two GPUs, as those numbers would under a cgroup. So a list
// that leads outside the allocation is read as the driver would read it there. If that leaves nothing, it is
// refused.
Pool kept_to_allocation(Arena& arena, const Context& context, const Machine& machine, const Pool& listed) {
  const Diagnostic outside = check_against_allocation(arena, context, machine, listed.entries);
  if (!outside) return listed;
  Pool pool = list_whole_machine(arena, machine, find_allocation(arena, context, machine));
  List<int> positions(arena);
  for (const PoolEntry& entry : listed.entries) {
    const int position = parse_int(entry.spelling).value_or(pool.size());
    if (position >= pool.size()) break;
    positions.push(position);
  }
  if (positions.empty()) return stopped(listed, Outcome::refused, outside);
  pool.entries = pool.at(arena, positions);
  pool.spelled = pool.before_devices = spell(arena, pool.entries);
  return pool;
}

// A lease's numbers must mean the same GPUs with and without a daemon, so that MpsRole::came_later holds.
Pool without_numbers_of_mps(Arena& arena, const Pool& pool) {
  const List<PoolEntry> entries(arena, pool.entries);
  const auto is_renumbered = [](const PoolEntry& entry) { return entry.number() != entry.gpu->index; };
  if (!pool.identified() || std::ranges::none_of(entries, is_renumbered)) return pool;
  for (PoolEntry& entry : entries) entry.spelling = arena.concat(entry.gpu->full_uuid());
  Pool respelled = pool;
  respelled.entries = entries;
  respelled.spelled = spell(arena, entries);
  return respelled;
}

// A script that starts a daemon for some of its GPUs has chosen those, as if it had written their list.
Pool served_part_of(Arena& arena, Pool pool, Span<Uuid> served, string_view variable) {
  List<PoolEntry> entries(arena);
  for (const PoolEntry& entry : pool.entries) {
    if (!entry.identified() || contains(served, entry.gpu->uuid)) entries.push(entry);
  }
  if (entries.empty())
    return stopped(pool, Outcome::refused, diagnose(arena, msg::kMpsServesOthers, {pool.spelled, variable}));
  pool.is_written |= entries.size() < pool.entries.size();
  pool.entries = entries;
  pool.spelled = spell(arena, entries);
  return pool;
}

// Whether --devices cannot be applied to the entries' spelling alone.
bool devices_need_identity(string_view devices, const Pool& pool) {
  return !devices.empty() && !(has_integer_entries(devices) && has_integer_entries(pool.spelled));
}

Pool narrow(Arena& arena, Pool pool, const PoolQuery& query) {
  const DeviceSelection selection = select_devices(arena, pool, query.devices, query.devices_may_be_absent);
  if (!selection.unknown.empty()) {
    return stopped(pool, Outcome::refused,
                   diagnose(arena, msg::kDeviceNotInPool, {selection.unknown, pool.spelled}));
  }
  pool.entries = pool.at(arena, selection.positions);
  pool.spelled = spell(arena, pool.entries);
  return pool;
}

}  // namespace

Pool read_list(Arena& arena, const Vendor& vendor, const VisibleList& visible, const Machine& machine) {
  const string_view list = visible.text.value_or("");
  if (visible.names_no_gpu) return stopped({}, Outcome::refused, visible.fault);
  if (count_entries(trim(list)) > static_cast<int>(kMaxGpus))
    return stopped({}, Outcome::refused,
                   diagnose(arena, msg::kListTooLong, {vendor.list_variable, kMaxGpus}));
  List<PoolEntry> entries(arena);
  const auto names_no_gpu = [&](string_view text, string_view fault) {
    return stopped(pool_of(arena, entries), Outcome::refused,
                   diagnose(arena, msg::kListNamesNoGpu, {vendor.list_variable, list, trim(text), fault}));
  };
  string_view faulty_text;
  string_view fault;
  for (string_view rest = list; !trim(rest).empty();) {
    const string_view text = take_until(rest, ',');
    const EntryReading reading = vendor.read_entry(arena, text, visible, machine);
    // Where the list ends matters more than junk in an earlier entry.
    if (!reading.fault.empty() && (fault.empty() || !reading.entry)) {
      faulty_text = text;
      fault = reading.fault;
    }
    if (!reading.entry) break;
    if (repeats(entries, *reading.entry)) return names_no_gpu(text, "is listed twice");
    entries.push(*reading.entry);
  }
  if (entries.empty()) return names_no_gpu(faulty_text, fault);
  Pool pool = pool_of(arena, entries);
  pool.warning = visible.fault;
  if (!fault.empty())
    pool.warning = diagnose(arena, msg::kListCutShort,
                            {vendor.list_variable, list, pool.spelled, trim(faulty_text), fault});
  return pool;
}

Pool make_pool(Arena& arena, const Context& context, const PoolQuery& query, const Machine& machine) {
  const bool is_known =
      query.list.text || (must_spell_uuids(machine) ? machine.identified() : machine.listed);
  if (!context.may_ask_driver && (query.for_lease || !is_known)) return stopped({}, Outcome::needs_driver);
  if (!is_known) return stopped({}, Outcome::no_gpus, diagnose(arena, msg::kNoGpus, {context.host}));

  Pool pool = query.list.text
                  ? read_list(arena, *context.vendor, query.list, machine)
                  : list_whole_machine(
                        arena, machine,
                        query.keeps_to_allocation ? find_allocation(arena, context, machine) : Allocation(),
                        !query.devices.empty() || context.purpose == Purpose::look_at_node);
  if (!pool.stop && query.list.text && query.keeps_to_allocation) {
    const bool cannot_tell_yet =
        !machine.listed && !machine.has_mig && !context.may_ask_driver && states_allocation(context);
    pool = cannot_tell_yet ? stopped(pool, Outcome::needs_driver)
                           : kept_to_allocation(arena, context, machine, pool);
  }
  if (pool.stop) return pool;
  if (query.written) pool = apply_written_list(arena, pool, *query.written, context.may_ask_driver);
  if (!pool.stop && machine.served_by_later_mps)
    pool = served_part_of(arena, pool, *machine.served_by_later_mps, context.vendor->mps_variable);
  if (pool.stop) return pool;

  const bool for_devices = devices_need_identity(query.devices, pool);
  // A GPU's place in the node follows from its bus id, without its UUID.
  const bool is_located = std::all_of(pool.entries.begin(), pool.entries.end(),
                                      [](const PoolEntry& entry) { return entry.gpu != nullptr; });
  if ((for_devices && !pool.identified()) || (!query.identity_needed_by.empty() && !is_located)) {
    if (!context.may_ask_driver) return stopped(pool, Outcome::needs_driver);
    // --devices can still match the entries as they are spelled.
    if (!for_devices) {
      return stopped(pool, Outcome::refused,
                     diagnose(arena, msg::kCannotIdentify,
                              {pool.spelled, query.identity_needed_by, context.vendor->list_variable}));
    }
  }
  if (!query.devices.empty()) pool = narrow(arena, pool, query);
  const bool respells = query.for_lease && machine.mps_running && !machine.has_mig;
  return respells ? without_numbers_of_mps(arena, pool) : pool;
}

Needs needs_of(const PoolQuery& query, const Context& context, const Evidence& evidence) {
  const Vendor& vendor = *context.vendor;
  const string_view list = query.list.text.value_or("");
  const string_view numbers = vendor.numbers_in(query.list);
  // A graphics driver's own list shows whether a card is skipped, which spares the time of the monitor.
  if (context.graphics_devices) {
    return {.gpus = true,
            .identity = true,
            .survey = evidence.listing_is_doubted || vendor.names_partitions(list),
            .driver_order = !numbers.empty(),
            .numbered_list = numbers,
            .verifies_numbers = evidence.listing_is_doubted,
            .pci_order = query.list.pci_order};
  }
  const bool must_be_certain = query.for_lease || context.reports_identity;
  // A card that the driver skips moves the numbers after it down, and a lease asks only about its pool's
  // cards.
  const bool may_be_behind_skipped_card =
      query.for_lease &&
      (query.list.text ? query.list.pci_order && !numbers.empty() : !query.devices.empty());
  // The library cannot enter this program, so nobody will see what its driver shows.
  const bool is_last_look = context.stage == Stage::init && !context.in_library && !query.for_lease;
  return {.gpus = true,
          .identity = must_be_certain || context.is_late || has_uuids(list) || has_uuids(query.devices) ||
                      (query.written && has_uuids(query.written->text)) ||
                      (query.keeps_to_allocation && allocation_has_uuids(context)),
          // Only the monitor knows a card's partitions, and the kernel need not show that there are any.
          .survey = context.may_ask_driver &&
                    (evidence.listing_is_doubted || context.reports_identity || is_last_look ||
                     may_be_behind_skipped_card || vendor.names_partitions(list)),
          // Without a list, a lease takes the card that the driver would put first.
          .driver_order = query.list.text ? !numbers.empty() : query.for_lease,
          .numbered_list = numbers,
          .verifies_numbers = must_be_certain,
          .pci_order = query.list.pci_order,
          .load = query.for_lease};
}

}  // namespace gpushim
