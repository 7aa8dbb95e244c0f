#include "decide/check/driver_check.h"

#include "base/catalogue.h"
#include "model/vendor.h"

namespace gpushim {
namespace {

constexpr int kAbsent = -1;

// The driver's number for this entry's GPU, or kAbsent. Nothing if the two have no name in common. A rank
// usually knows only its card's bus id, because reading a UUID takes the driver's global lock.
std::optional<int> find_among(Span<ShownDevice> devices, const PoolEntry& entry) {
  if (entry.gpu == nullptr) return {};
  const bool by_bus = !entry.identified();
  if (by_bus && (entry.gpu->bus_id.empty() || (!devices.empty() && devices[0].bus_id.empty()))) return {};
  for (int device = 0; device < count_of(devices); ++device) {
    if (by_bus ? devices[device].bus_id == entry.gpu->bus_id : devices[device].uuid == entry.gpu->uuid)
      return device;
  }
  return kAbsent;
}

// The driver agrees exactly if each assigned GPU is at its place in the list, and nothing else is shown. If
// it shows them all elsewhere, it started before it was bound, and the others can still be hidden. With
// `trusts_driver`, an entry is whichever GPU the driver takes it for. Either way, a lease must cover it.
DriverCheck compare(Arena& arena, Span<PoolEntry> assigned, const Effects& effects, Span<ShownDevice> devices,
                    bool trusts_driver) {
  const LeaseReference& lease = effects.saved.lease;
  List<Uuid> shown(arena);
  for (const ShownDevice& device : devices) shown.push(device.uuid);
  const auto is_covered = [&](int device) { return !lease || has_word(lease.uuids, shown[device], ','); };
  bool is_exact = count_of(shown) <= count_entries(effects.visible);
  bool has_all = true;
  List<int> ordinals(arena);
  List<Uuid> uuids(arena);
  for (const PoolEntry& entry : assigned) {
    const int expected = position_in(effects.visible, entry.spelling);
    const std::optional<int> found = find_among(devices, entry);
    is_exact = is_exact && expected >= 0 && expected < count_of(shown) && is_covered(expected) &&
               (trusts_driver || found.value_or(expected) == expected);
    ordinals.push(found.value_or(kAbsent));
    has_all = has_all && found >= 0 && is_covered(found.value_or(0));
    if (is_exact) uuids.push(shown[expected]);
  }
  if (is_exact) return {.assigned = uuids, .shown = shown};
  // The view `rank` promises a place in the list, which hiding devices cannot give.
  if (!has_all || effects.first_device != 0) return {.agreement = Agreement::wrong, .shown = shown};
  uuids.clear();
  for (const int ordinal : ordinals) uuids.push(shown[ordinal]);
  return {Agreement::filtered, diagnose(arena, msg::kLateBind, {shown.size(), effects.assigned}), ordinals,
          uuids};
}

}  // namespace

DriverCheck check_driver(Arena& arena, const Facts& facts, const Assignment& assignment,
                         const Effects& effects, const DriverAnswer& answer) {
  const size_t shown = answer.devices.size();
  if (facts.plan.action == Action::watch) {
    List<Uuid> uuids(arena);
    for (const ShownDevice& device : answer.devices) uuids.push(device.uuid);
    return {.shown = uuids};
  }
  if (answer.state != DriverAnswer::running || assignment.outcome == Outcome::left_alone) return {};
  if (assignment.outcome == Outcome::no_gpus) {
    if (shown <= 1) return {};
    return {Agreement::wrong,
            diagnose(arena, msg::kCannotList, {shown, facts.context.vendor->list_variable})};
  }
  const Span<PoolEntry> assigned = facts.pool.at(arena, assignment.positions);
  // If gpushim wrote the number, check which GPU it is. For an inherited number, trust the driver, unless it
  // may have started with some other list than this one.
  const bool is_inherited = effects.saved.before.text && !facts.context.vendor->translates_lists;
  const bool may_have_other_list =
      facts.context.is_late || answer.list_was_changed || facts.evidence.driver_is_running();
  DriverCheck check = compare(arena, assigned, effects, answer.devices, is_inherited && !may_have_other_list);
  // A driver that has just read gpushim's list can show a GPU in another place only if it has skipped a card.
  const bool can_be_late =
      (may_have_other_list || facts.machine.is_surveyed) && !facts.context.vendor->translates_lists;
  if (check.agreement == Agreement::exact || (check.agreement == Agreement::filtered && can_be_late))
    return check;
  if (assigned.size() > 1 && shown == 1 && facts.machine.has_mig)
    return {Agreement::wrong, diagnose(arena, msg::kOneMigInstance, {assigned.size()})};
  TextBuilder uuids(arena);
  for (const ShownDevice& device : answer.devices)
    uuids.separate(",") << (facts.context.vendor->translates_lists ? device.bus_id.view()
                                                                   : head(device.uuid, 8));
  return {Agreement::wrong,
          diagnose(arena, msg::kWrongGpu, {effects.assigned, facts.context.vendor->runtime, uuids})};
}

std::optional<DriverCheck> expect_of_driver(Arena& arena, const Facts& facts, const Assignment& assignment,
                                            const Effects& effects) {
  if (!assignment.is_assigned() || !facts.pool.identified()) return {};
  List<ShownDevice> devices(arena);
  devices.resize(count_entries(effects.visible));
  for (const PoolEntry& entry : facts.pool.entries) {
    if (const int device = position_in(effects.visible, entry.spelling); device >= 0)
      devices[device].uuid = entry.gpu->uuid;
  }
  return compare(arena, facts.pool.at(arena, assignment.positions), effects, devices, false);
}

}  // namespace gpushim
