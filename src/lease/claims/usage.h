// Claims that are made without choosing: a child joins its parent's lease, and a rank records its use of a
// GPU.
#pragma once

#include "lease/claims/lease.h"
#include "lease/files/directory.h"

namespace gpushim::lease {

struct Rejoined {
  long result;        // 0, -EBUSY if another job has taken a GPU since the lease ended, or another -errno
  string_view rival;  // that job
};
Rejoined rejoin(Arena& arena, const Directory& directory, const Claim& claim, Span<Uuid> gpus,
                const Details& details, Lease& lease);

// The id of a rank's usage. It tells which launch and rank made it, and is the same for the rank's children.
uint64_t usage_id(uint64_t launch, int rank, uint64_t assignment);
// Records, for as long as this process lives, that a rank uses these GPUs, which keeps leases away from them.
void note_usage(Arena& arena, const Directory& directory, uint64_t id, Span<Uuid> gpus,
                const Details& details);
// find_rival_of_rank does this as it looks. Where there are only ranks, nothing else would.
void sweep_claims_on(Arena& arena, const Directory& directory, Span<Uuid> gpus);
// Another user who has leased one of these GPUs; empty if none has.
string_view find_other_users_lease(Arena& arena, const Directory& directory, Span<Uuid> gpus);
// Who else holds one of these GPUs; empty if nobody. The other ranks of this launch do not count, since the
// launch's log reports them, and with `may_overlap` none of this user's ranks does. A GPU's index, by which
// the original gpu_lock names it, is -1 if it is unknown.
string_view find_rival_of_rank(Arena& arena, const Directory& directory, uint64_t id, Span<Gpu> gpus,
                               bool may_overlap);

}  // namespace gpushim::lease
