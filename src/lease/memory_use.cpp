#include "lease/memory_use.h"

namespace gpushim::lease {
namespace {

// A promise to a hold covers the jobs inside it, so a request competes only with claims of its own level.
bool competes(const LeaseRequest& request, const Entry& entry) {
  const Claim& claim = entry.claim;
  if (request.is_sublease()) return claim.kind == Kind::sublease && tag_of(claim.id) == request.holds.tag;
  if (claim.kind == Kind::reservation) return entry.owner != sys::uid() || !request.uses_reservations();
  return claim.kind == Kind::job || claim.kind == Kind::hold || claim.kind == Kind::usage;
}

// Only in a container can a pid be the host's. Elsewhere one that /proc lacks is hidden, or has just ended.
bool has_foreign_pids(const GpuLoad& load) {
  constexpr uint64_t kFirstPidNamespace = 0xeffffffc;
  const auto is_missing = [](const GpuProcess& process) { return !owner_of(process.pid); };
  return std::ranges::any_of(load.processes, is_missing) && pid_namespace() != kFirstPidNamespace;
}

bool can_match_processes(const GpuLoad& load) { return load.has_process_list && !has_foreign_pids(load); }

// What no process that this one can see is known to have.
uint64_t memory_of_unknown(const GpuLoad& load) {
  uint64_t memory = load.unlisted_memory();
  for (const GpuProcess& process : load.processes) memory += owner_of(process.pid) ? 0 : process.memory;
  return memory;
}

bool has_ancestor_with(string_view library) {
  for (int pid = process_status(sys::pid()).parent; pid > 0; pid = process_status(pid).parent) {
    if (has_mapped(pid, library)) return true;
  }
  return false;
}

// A process whose owner is unknown is taken to be a lease's, if the GPU has any.
bool may_have_lease(const Ledger& ledger, const Uuid& uuid, int pid) {
  const std::optional<uid_t> owner = owner_of(pid);
  return std::ranges::any_of(ledger, [&](const Entry& entry) {
    return entry.claim.covers(uuid) && entry.claim.kind != Kind::released &&
           (!owner || entry.owner == *owner);
  });
}

// The monitor's samples say which processes compute. Where they cannot be matched with its list, the whole
// GPU's load has to do, as long as nobody else is there.
bool is_computing(Span<int> pids, std::optional<Span<int>> busy, const Availability& gpu) {
  constexpr int kMostLoadOfIdleGpu = 10;
  const GpuLoad& load = gpu.load;
  const auto is_listed = [&](int pid) {
    return std::ranges::count(load.processes, pid, &GpuProcess::pid) > 0;
  };
  if (busy && !pids.empty() && std::ranges::all_of(*busy, is_listed))
    return std::ranges::any_of(*busy, [&](int pid) { return contains(pids, pid); });
  return gpu.leased == 0 && pids.size() == load.processes.size() && load.utilization > kMostLoadOfIdleGpu;
}

}  // namespace

GpuLoad load_for(Arena& arena, const LeaseRequest& request, const Gpu& gpu) {
  GpuLoad load = request.monitor->load(arena, gpu);
  if (load.memory_total > 0 || request.memory == 0 || request.min_free > 0) return load;
  load.memory_total = request.monitor->ask_driver_for_memory(gpu);
  load.known = load.memory_total > 0;
  for (const GpuProcess& process : load.processes) load.memory_used += process.memory;
  load.memory_free = load.memory_total - std::min(load.memory_total, load.memory_used);
  return load;
}

std::optional<uint64_t> memory_used_by(const Details& lease, const GpuLoad& load) {
  if (lease.pid == 0 || lease.pid_namespace != pid_namespace() || !owner_of(lease.pid) ||
      !can_match_processes(load))
    return {};
  uint64_t used = 0;
  for (const GpuProcess& process : load.processes) {
    if (!is_in_lineage(lease.pid, process.pid)) continue;
    if (process.memory == 0) return {};
    used += process.memory;
  }
  for (const GpuProcess& process : load.drawing)
    used += is_in_lineage(lease.pid, process.pid) ? process.memory : 0;
  return used;
}

// A share with no limit could take the memory that was promised to another user, whichever of them came
// first.
void add_neighbours(const LeaseRequest& request, const Ledger& ledger, const Uuid& uuid, uint64_t own_id,
                    Availability& gpu) {
  gpu.has_neighbours = false;
  for (const Entry& entry : ledger) {
    if (entry.claim.uuid != uuid || entry.claim.id == own_id || !competes(request, entry)) continue;
    gpu.has_neighbours = true;
    if (entry.owner == sys::uid() || (request.memory == 0 && !request.is_unlimited_share())) continue;
    const Details lease = ledger.details_of(entry);
    gpu.excluded |= lease.gpus > 0 && (lease.memory > 0) != (request.memory > 0);
  }
}

void add_promised_memory(const LeaseRequest& request, const Ledger& ledger, const Uuid& uuid, uint64_t own_id,
                         Availability& gpu) {
  const GpuLoad& load = gpu.load;
  uint64_t outstanding = 0;
  uint64_t out_of_sight = 0;
  for (const Entry& entry : ledger) {
    if (entry.claim.uuid != uuid || entry.claim.id == own_id || !competes(request, entry)) continue;
    const Details lease = ledger.details_of(entry);
    const uint64_t promised = std::min(std::max(lease.min_free, lease.memory), load.memory_total);
    if (promised == 0) continue;
    const std::optional<uint64_t> used = memory_used_by(lease, load);
    (used ? outstanding : out_of_sight) += promised - std::min(promised, used.value_or(0));
  }
  // Memory whose owner is unknown is first taken to be that of the leases whose processes are unknown.
  const uint64_t unknown = memory_of_unknown(load);
  const uint64_t explained = std::min(unknown, out_of_sight);
  gpu.memory_promised = outstanding + out_of_sight - explained;
  const uint64_t rest = std::min(unknown - explained, load.unlisted_memory());
  gpu.memory_of_system = rest <= kMostMemoryOfIdleGpu || load.is_numa_node ? rest : 0;
}

void add_unleased_work(Arena& arena, const LeaseRequest& request, const Ledger& ledger, const Gpu& card,
                       Availability& gpu) {
  const GpuLoad& load = gpu.load;
  gpu.unleased_memory = 0;
  gpu.has_unleased_computing = false;
  if (!load.has_work()) return;
  // The work may be an ancestor's, which could be waiting for this very process.
  if (!can_match_processes(load) && has_ancestor_with(request.core_library)) return;
  uint64_t unlisted = gpu.leased == 0 ? load.unlisted_work() : 0;
  List<int> pids(arena);
  for (const GpuProcess& process : load.processes) {
    const bool is_own = is_in_lineage(process.pid, sys::pid());
    if (is_own && process.memory == 0) unlisted = 0;  // any of it may be that process's
    if (is_own || may_have_lease(ledger, card.uuid, process.pid)) continue;
    pids.push(process.pid);
    gpu.unleased_memory += process.memory;
  }
  gpu.unleased_memory += unlisted;
  gpu.unleased_pid = pids.empty() ? 0 : pids[0];
  if (!gpu.has_unleased_work() && (!pids.empty() || unlisted > 0))
    gpu.has_unleased_computing = is_computing(pids, request.monitor->recently_busy(arena, card), gpu);
}

}  // namespace gpushim::lease
