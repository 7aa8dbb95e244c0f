#include "decide/choose/surroundings.h"

#include "base/catalogue.h"
#include "decide/choose/nic_choice.h"
#include "known/schedulers/slurm.h"

namespace gpushim {
namespace {

// Without device cgroups, a job that asked Slurm for no GPUs still finds the node's.
bool is_job_without_gpus(const Facts& facts) {
  const Plan& plan = facts.plan;
  const VisibleList& given = plan.saved ? plan.saved->before : plan.pool.list;
  return !given.text && slurm::is_job_without_gpus(facts.context.environment);
}

bool applies(const Facts& facts, Setting setting) {
  return facts.settings.get<Nearness>(setting) == Nearness::closest && !facts.context.program.is_launcher &&
         (facts.settings.is_firm(setting) || !is_job_without_gpus(facts));
}

struct Neighbourhood {
  Arena& arena;
  const Facts& facts;
  const Rank& rank;
  Span<int> own;
  Span<Span<int>> gpus_of_ranks;
  Locality locality = locality_of(arena, facts);

  // The NUMA nodes that have both one of these GPUs and CPUs.
  Span<int> numa_nodes_of(Span<int> positions) const {
    List<int> nodes(arena);
    for (const int position : positions) {
      const int numa = locality.gpu_numa[position];
      if (numa >= 0 && locality.topology.numa_nodes[numa].socket >= 0 && !contains(nodes, numa))
        nodes.push(numa);
    }
    return nodes;
  }

  // The ranks that have a GPU on one NUMA node divide its allowed CPUs.
  Span<int> cpus_on(int numa) const {
    const Span<int> beside = slice_of_cpus(arena, locality.topology, locality.cpus, numa, 0, 1);
    // A rank that the launcher has pinned there already has its slice.
    if (gpus_of_ranks.empty() || beside.size() == locality.cpus.size()) return beside;
    const int self = rank.number % count_of(gpus_of_ranks);
    int slice = 0;
    int slices = 1;
    for (int other = 0; other < count_of(gpus_of_ranks); ++other) {
      if (other == self || !contains(numa_nodes_of(gpus_of_ranks[other]), numa)) continue;
      ++slices;
      if (other < self) ++slice;
    }
    return slice_of_cpus(arena, locality.topology, locality.cpus, numa, slice, slices);
  }

  void add_cpus(Assignment& assignment, List<Diagnostic>& warnings) const {
    const Span<int> nodes = numa_nodes_of(own);
    List<int> cpus(arena);
    for (const int numa : nodes) cpus.append(cpus_on(numa));
    assignment.cpus = CpuSet(cpus).ids(arena);
    if (nodes.size() == 1) assignment.numa = locality.topology.numa_nodes[nodes[0]].id;
    if (!cpus.empty() || nodes.empty()) return;
    if (facts.settings.is_firm(Setting::cpu_bind)) {
      warnings.push(diagnose(arena, msg::kNoCpusNearGpu, {rank.number, describe_cpus(arena, locality.cpus)}));
    } else {
      assignment.reason = arena.concat(assignment.reason, "; its pinning overrules the site's cpu-bind");
    }
  }

  // Where the earlier ranks' GPUs are unknown, they are taken to be beside this one's.
  Span<PoolEntry> gpus_of_earlier_ranks() const {
    List<int> positions(arena);
    for (int other = 0; other < rank.number % static_cast<int>(kMaxGpus); ++other)
      positions.append(gpus_of_ranks.empty() ? own : gpus_of_ranks[other % gpus_of_ranks.size()]);
    return facts.pool.at(arena, positions);
  }

  void add_nic(Assignment& assignment, List<Diagnostic>& warnings) const {
    const Machine& machine = facts.machine;
    const Environment& environment = facts.context.environment;
    const bool user_asked = facts.settings.set_by_user(Setting::nic);
    if (machine.has_slingshot) {
      // Cray's MPI finds the Slingshot NIC itself, once it is told to go by the GPU. A site's default tells
      // only the jobs in which that MPI knows of GPUs.
      const bool is_wanted = user_asked || environment["MPICH_GPU_SUPPORT_ENABLED"] == "1";
      if (is_wanted && !environment.has("MPICH_OFI_NIC_MAPPING")) assignment.nic = {kCrayNicPolicy, "GPU"};
    } else if (!machine.nic_ports.empty()) {
      assignment.nic = {kUcxDevices, choose_nic_ports(arena, machine.nic_ports, facts.pool.at(arena, own),
                                                      gpus_of_earlier_ranks())};
    } else if (user_asked && rank.number == 0) {
      warnings.push(diagnose(arena, msg::kNoNic, {facts.context.host}));
    }
  }
};

}  // namespace

Locality locality_of(Arena& arena, const Facts& facts) {
  const Machine& machine = facts.machine;
  List<int> gpu_numa(arena);
  for (const PoolEntry& entry : facts.pool.entries)
    gpu_numa.push(machine.topology.numa_index(entry.gpu != nullptr ? entry.gpu->numa : -1));
  return {machine.topology, gpu_numa, machine.cpus};
}

bool wants_surroundings(const Facts& facts) {
  return applies(facts, Setting::cpu_bind) || applies(facts, Setting::nic);
}

Assignment with_surroundings(Arena& arena, const Facts& facts, const Rank& rank, Assignment assignment,
                             Span<Span<int>> gpus_of_ranks) {
  const Neighbourhood neighbourhood{arena, facts, rank, assignment.positions, gpus_of_ranks};
  if (arena.exhausted()) return assignment;
  List<Diagnostic> warnings(arena, assignment.warnings);
  if (applies(facts, Setting::cpu_bind)) neighbourhood.add_cpus(assignment, warnings);
  if (applies(facts, Setting::nic)) neighbourhood.add_nic(assignment, warnings);
  assignment.warnings = warnings;
  return assignment;
}

}  // namespace gpushim
