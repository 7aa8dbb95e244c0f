#include "decide/choose/nic_choice.h"

namespace gpushim {
namespace {

// Each bridge that the two have in common counts for more than being on one NUMA node.
int nearness(const Gpu& gpu, const NicPort& port) {
  int common = 0;
  for (string_view ours = gpu.pci_path, theirs = port.pci_path;
       !ours.empty() && take_until(ours, '/') == take_until(theirs, '/');)
    ++common;
  return 2 * common + (gpu.numa == port.numa ? 1 : 0);
}

// Indexes into `ports`. Ranks on different link layers cannot reach each other, so all keep to InfiniBand if
// the node has any. A count of the ports would not do: one that is down could tip it on one node of the job.
Span<int> nearest_ports(Arena& arena, Span<NicPort> ports, const PoolEntry& entry) {
  List<int> nearest(arena);
  const bool has_infiniband = std::ranges::any_of(ports, &NicPort::is_infiniband);
  int best = 0;
  for (int i = 0; i < count_of(ports); ++i) {
    if (ports[i].is_infiniband != has_infiniband) continue;
    const int score = entry.gpu != nullptr ? nearness(*entry.gpu, ports[i]) : 0;
    if (score > best) nearest.clear();
    best = std::max(best, score);
    if (score == best) nearest.push(i);
  }
  return nearest;
}

}  // namespace

// Replays the choices of the earlier ranks, each of which took the least used of its nearest ports, and then
// chooses in the same way. So equally near ports are taken in turn, and no rank has to ask another.
string_view choose_nic_ports(Arena& arena, Span<NicPort> ports, Span<PoolEntry> own,
                             Span<PoolEntry> earlier) {
  List<int> users(arena);
  users.resize(ports.size());
  const auto take_port = [&](const PoolEntry& entry) {
    const Span<int> nearest = nearest_ports(arena, ports, entry);
    if (nearest.empty() || arena.exhausted()) return string_view();
    const int port =
        *std::min_element(nearest.begin(), nearest.end(), [&](int a, int b) { return users[a] < users[b]; });
    ++users[port];
    return ports[port].name;
  };
  for (const PoolEntry& entry : earlier) take_port(entry);
  TextBuilder names(arena);
  for (const PoolEntry& entry : own) {
    const string_view name = take_port(entry);
    if (!has_word(names, name, ',')) names.separate(",") << name;
  }
  return names;
}

}  // namespace gpushim
