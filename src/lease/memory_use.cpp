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

uint64_t memory_promised(const LeaseRequest& request, const Ledger& ledger, const Uuid& uuid, uint64_t own_id,
                         const GpuLoad& load) {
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
  // What no listed process has is taken to belong to the leases of other containers.
  return outstanding + out_of_sight - std::min(out_of_sight, load.unlisted_memory());
}

// Memory whose owner is unknown is taken to be a lease's, if the GPU has any.
uint64_t unleased_memory(const Ledger& ledger, const Uuid& uuid, const Availability& gpu) {
  uint64_t memory = gpu.leased == 0 ? gpu.load.unlisted_memory() : 0;
  for (const GpuProcess& process : gpu.load.processes) {
    const std::optional<uid_t> owner = owner_of(process.pid);
    if (owner == sys::uid() && process.memory == 0) return 0;  // any of it may be the user's own
    const bool has_lease = std::ranges::any_of(ledger, [&](const Entry& entry) {
      return entry.claim.covers(uuid) && (owner ? entry.owner == *owner : gpu.leased > 0);
    });
    if (owner != sys::uid() && !has_lease) memory += process.memory;
  }
  return memory;
}

}  // namespace

std::optional<uint64_t> memory_used_by(const Details& lease, const GpuLoad& load) {
  if (lease.pid == 0 || lease.pid_namespace != pid_namespace()) return {};
  uint64_t used = 0;
  for (const GpuProcess& process : load.processes)
    used += is_in_lineage(lease.pid, process.pid) ? process.memory : 0;
  return used;
}

void add_memory_use(const LeaseRequest& request, const Ledger& ledger, const Uuid& uuid, uint64_t own_id,
                    Availability& gpu) {
  if (request.memory_needed() > 0)
    gpu.memory_promised = memory_promised(request, ledger, uuid, own_id, gpu.load);
  if (request.waits_for_unleased_work) gpu.unleased_memory = unleased_memory(ledger, uuid, gpu);
}

}  // namespace gpushim::lease
