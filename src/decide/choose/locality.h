// Distances within a node: from a rank's CPUs to the GPUs, and the CPUs beside a GPU.
#pragma once

#include "base/topology.h"

namespace gpushim {

struct Locality {
  Topology topology = {};
  Span<int> gpu_numa = {};  // for each position of the pool, an index into topology.numa_nodes, or -1
  Span<int> cpus = {};      // where this rank may run
};

// Whether the GPUs' places are known and differ, so that some CPUs are nearer to one than to another.
bool has_nearer_gpus(const Locality& locality);

// The kernel's NUMA distance from the nearest of `cpus` to each position of the pool. The places must be
// known.
Span<int> distances_to_gpus(Arena& arena, const Locality& locality, const CpuSet& cpus);

// Divides the cores that `cpus` has on one NUMA node into `slices`, and returns the CPUs of one of them.
// With kWholeNode, that is where a launcher that spreads its ranks evenly would pin one.
constexpr int kWholeNode = -1;
Span<int> slice_of_cpus(Arena& arena, const Topology& topology, Span<int> cpus, int numa, int slice,
                        int slices);

}  // namespace gpushim
