// The GPUs that a scheduler or a container runtime says it has given, apart from the driver's list.
#pragma once

#include "model/pool.h"

namespace gpushim {

struct Allocation {
  string_view variable = {};  // empty if there is none to keep to
  string_view value = {};
  Span<int> gpus = {};  // indexes into Machine::gpus
};

// The narrowest one that leaves out some of the GPUs that this process can open. Where a cgroup or a
// container has hidden the others, it has also renumbered the rest, and there is none.
Allocation find_allocation(Arena& arena, const Context& context, const Machine& machine);
// Whether a scheduler has said which GPUs are the job's.
bool states_allocation(const Context& context);
// Whether find_allocation needs the GPUs' UUIDs.
bool allocation_has_uuids(const Context& context);
// An error if one of these entries of an inherited list is somebody else's GPU.
Diagnostic check_against_allocation(Arena& arena, const Context& context, const Machine& machine,
                                    Span<PoolEntry> entries);
// For a process with no list: a warning if its scheduler states its GPUs in a way that only the site can
// read.
Diagnostic check_allocation_is_read(Arena& arena, const Context& context, const Machine& machine,
                                    string_view chosen);

// A name that the processes of one job or container have in common; empty outside any.
string_view name_of_allocation(Arena& arena, const Context& context);
// Whether the scheduler puts other jobs on this one's GPUs on purpose.
bool scheduler_shares_gpus(const Context& context);

}  // namespace gpushim
