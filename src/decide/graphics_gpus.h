// Which GPUs a process may render on. Graphics drivers read no list, so their hooks must do the narrowing.
#pragma once

#include "decide/bind_loop.h"

namespace gpushim {

struct GraphicsGpus {
  bool is_narrowed = false;  // otherwise the driver is left as it is
  Span<Uuid> shown = {};     // as CUDA would number them. One that could not be identified is empty.
  Span<Uuid> own = {};       // those that are assigned; none for a process that is refused
  string_view spelled = {};  // the same, for people
};

// For a driver that shows the assignment, or would.
GraphicsGpus graphics_gpus_of(const Binding& binding, const DriverCheck& check);
// For a binding whose context has `graphics_devices`, and that has neither an assignment nor a refusal.
GraphicsGpus graphics_gpus_of_unbound(Arena& arena, const Facts& facts, Leases& leases);

// The value of kBoundOutsideVariable for a container that this process starts. Its pool must be identified.
string_view describe_for_container(Arena& arena, const Binding& binding);

// For each GPU that is shown, its index in a driver's list of devices, or -1.
Span<int> find_devices(Arena& arena, const GraphicsGpus& gpus, Span<Uuid> devices);
// Old drivers give no UUIDs. That does not matter to a process that has every device.
bool needs_narrowing(const GraphicsGpus& gpus, Span<Uuid> devices);

}  // namespace gpushim
