#include "decide/choose/locality.h"

#include <algorithm>

namespace gpushim {

bool has_nearer_gpus(const Locality& locality) {
  const Span<int> places = locality.gpu_numa;
  return !contains(places, -1) && std::ranges::any_of(places, [&](int numa) { return numa != places[0]; });
}

Span<int> distances_to_gpus(Arena& arena, const Locality& locality, const CpuSet& cpus) {
  const Topology& topology = locality.topology;
  List<int> distances(arena);
  for (const int gpu_numa : locality.gpu_numa) {
    uint8_t least = UINT8_MAX;
    for (const Topology::Cpu& cpu : topology.cpus) {
      if (cpus.has(cpu.id))
        least = std::min(least, topology.numa_nodes[topology.cores[cpu.core].numa].distance[gpu_numa]);
    }
    distances.push(least);
  }
  return distances;
}

Span<int> slice_of_cpus(Arena& arena, const Topology& topology, Span<int> cpus, int numa, int slice,
                        int slices) {
  const CpuSet allowed(cpus);
  CpuSet usable;
  for (const Topology::Cpu& cpu : topology.cpus) {
    if (allowed.has(cpu.id) && (numa == kWholeNode || topology.cores[cpu.core].numa == numa))
      usable.add(cpu.core);
  }
  const Span<int> cores = usable.ids(arena);
  if (cores.empty()) return {};
  // With fewer cores than slices, neighbours get the same core.
  const size_t first = cores.size() * slice / slices;
  const size_t last = std::max(first + 1, cores.size() * (slice + 1) / slices) - 1;
  CpuSet chosen;
  for (const Topology::Cpu& cpu : topology.cpus) {
    const bool is_in_slice = usable.has(cpu.core) && cpu.core >= cores[first] && cpu.core <= cores[last];
    if (is_in_slice && allowed.has(cpu.id)) chosen.add(cpu.id);
  }
  return chosen.ids(arena);
}

}  // namespace gpushim
