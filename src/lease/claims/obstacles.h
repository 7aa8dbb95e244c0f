// Says who or what stands in a request's way.
#pragma once

#include "lease/claims/ledger.h"
#include "lease/files/directory.h"
#include "lease/rules/lease_choice.h"

namespace gpushim::lease {

// "alice (pid 12, python)"
string_view describe_holder(Arena& arena, const Ledger& ledger, const Entry& entry);
// "GPU 0,1 held by alice; GPU 2 has 512 MiB free". It stays short on any node.
string_view describe_obstacles(Arena& arena, const LeaseRequest& request, Span<Availability> gpus,
                               const Ledger& ledger);

// For a ledger that has more than kMostClaims.
Diagnostic describe_flood(Arena& arena, const Directory& directory, const Ledger& ledger);
// The name of a user. `claimed` is what its lease says, for one that only a directory service knows.
string_view describe_user(Arena& arena, uid_t uid, string_view claimed = {});

}  // namespace gpushim::lease
