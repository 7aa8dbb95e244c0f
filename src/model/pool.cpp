#include "model/pool.h"

#include "model/index_ranges.h"
#include "model/uuid_names.h"

namespace gpushim {
namespace {

bool item_names(const ListItem& item, const PoolEntry& entry) {
  if (item.index < 0) {
    return entry.gpu != nullptr && !entry.gpu->uuid.empty() ? uuid_names(item.uuid, *entry.gpu)
                                                            : equals_ignoring_case(item.uuid, entry.spelling);
  }
  if (const auto spelled = parse_int(entry.spelling)) return *spelled == item.index;
  return entry.gpu != nullptr && entry.gpu->index == item.index;
}

}  // namespace

bool Pool::identified() const {
  return std::all_of(entries.begin(), entries.end(),
                     [](const PoolEntry& entry) { return entry.identified(); });
}

Span<PoolEntry> Pool::at(Arena& arena, Span<int> positions) const {
  List<PoolEntry> chosen(arena);
  for (const int position : positions) chosen.push(entries[position]);
  return chosen;
}

string_view name_across_ranks(const PoolEntry& entry) {
  if (entry.gpu == nullptr) return entry.spelling;
  const Gpu& gpu = *entry.gpu;
  return gpu.is_mig || gpu.is_partition || gpu.bus_id.empty() ? gpu.uuid.view() : gpu.bus_id.view();
}

uint64_t digest_of_gpus(Span<PoolEntry> entries) {
  uint64_t digest = entries.size();
  for (const PoolEntry& entry : entries) digest = hash_text(name_across_ranks(entry), digest);
  return digest;
}

string_view spell(Arena& arena, Span<PoolEntry> entries) {
  TextBuilder list(arena);
  for (const PoolEntry& entry : entries) list.separate(",") << entry.spelling;
  return list;
}

Span<int> consecutive_positions(Arena& arena, int first, int count) {
  List<int> positions(arena);
  for (int i = 0; i < count; ++i) positions.push(first + i);
  return positions;
}

DeviceSelection select_devices(Arena& arena, const Pool& pool, string_view devices, bool may_be_absent) {
  List<int> positions(arena);
  string_view unknown;
  const bool is_whole = for_each_item(devices, [&](const ListItem& item) {
    const PoolEntry* found = nullptr;
    bool ambiguous = false;
    for (int position = 0; position < pool.size(); ++position) {
      const PoolEntry& entry = pool[position];
      if (!item_names(item, entry)) continue;
      // One item may name all the MIG instances of a card, but never two cards.
      ambiguous |= found != nullptr && found->gpu != nullptr && entry.gpu != nullptr &&
                   found->gpu->index != entry.gpu->index;
      found = &entry;
      if (!contains(positions, position)) positions.push(position);
    }
    if ((found == nullptr && !may_be_absent) || ambiguous)
      unknown = item.uuid.empty() ? arena.concat(item.index) : item.uuid;
    return unknown.empty();
  });
  return {positions, unknown.empty() && (!is_whole || positions.empty()) ? devices : unknown};
}

bool is_among_devices(const PoolEntry& entry, string_view devices) {
  return !for_each_item(devices, [&](const ListItem& item) { return !item_names(item, entry); });
}

}  // namespace gpushim
