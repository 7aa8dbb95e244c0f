#include "decide/graphics_gpus.h"

#include "known/schedulers/allocation.h"

namespace gpushim {
namespace {

Span<Uuid> read_uuids(Arena& arena, string_view list) {
  List<Uuid> uuids(arena);
  while (!list.empty()) uuids.push(Uuid(take_until(list, ',')));
  return uuids;
}

string_view write_uuids(Arena& arena, Span<PoolEntry> entries) {
  TextBuilder list(arena);
  for (const PoolEntry& entry : entries) list.separate(",") << entry.gpu->uuid;
  return list;
}

}  // namespace

GraphicsGpus graphics_gpus_of(const Binding& binding, const DriverCheck& check) {
  return {true, check.agreement == Agreement::exact ? check.shown : check.assigned, check.assigned,
          binding.effects.assigned};
}

// A process that would take a lease at cuInit has no GPU yet. But if it would take that from what its job has
// been given already, it keeps to those.
GraphicsGpus graphics_gpus_of_unbound(Arena& arena, const Facts& facts, Leases& leases) {
  const Context& context = facts.context;
  if (string_view own = context.environment[kBoundOutsideVariable];
      !own.empty() && facts.settings.policy() == Policy::off) {
    const string_view shown = take_until(own, ':');
    return {true, read_uuids(arena, shown), read_uuids(arena, own), own};
  }
  const Pool& pool = facts.pool;
  if (facts.plan.action != Action::look || pool.stop || !pool.identified()) return {};
  Span<PoolEntry> entries = pool.entries;
  if (!facts.plan.saved) {
    const Holds holds = leases.find_holds(arena, facts);
    if (holds.keep_numbering || (holds.positions.empty() && name_of_allocation(arena, context).empty()))
      return {};
    if (!holds.positions.empty()) entries = pool.at(arena, holds.positions);
  }
  List<Uuid> uuids(arena);
  for (const PoolEntry& entry : entries) uuids.push(entry.gpu->uuid);
  return {true, uuids, uuids, spell(arena, entries)};
}

string_view describe_for_container(Arena& arena, const Binding& binding) {
  const Pool& pool = binding.facts.pool;
  return arena.concat(write_uuids(arena, pool.entries), ':',
                      write_uuids(arena, pool.at(arena, binding.assignment.positions)));
}

Span<int> find_devices(Arena& arena, const GraphicsGpus& gpus, Span<Uuid> devices) {
  List<int> indexes(arena);
  for (const Uuid& uuid : gpus.shown) indexes.push(uuid.empty() ? -1 : index_of(devices, uuid));
  return indexes;
}

bool needs_narrowing(const GraphicsGpus& gpus, Span<Uuid> devices) {
  const bool can_compare = !contains(devices, Uuid()) && !contains(gpus.own, Uuid());
  return gpus.is_narrowed && (can_compare || gpus.own.size() < devices.size());
}

}  // namespace gpushim
