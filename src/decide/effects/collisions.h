// What to say about ranks that end up on one GPU, or that ask for a GPU which they cannot see.
#pragma once

#include "model/saved_assignment.h"

namespace gpushim {

// For two uses of one GPU that were seen, the first by the process with this saved assignment. `gpu` is its
// spelling. No diagnostic if that is how the job is meant to run.
Diagnostic describe_collision(Arena& arena, const Context& context, const SavedAssignment& saved,
                              string_view gpu, GpuUse own, GpuUse other);
// For where gpushim cannot see the ranks' use: a warning, in one rank of the node, that they must share.
Diagnostic predict_crowding(Arena& arena, const Context& context, const SavedAssignment& saved);

// For a rank that selects a device which it does not see. No diagnostic if gpushim did not hide that device.
Diagnostic describe_missing_device(Arena& arena, const SavedAssignment& saved, int device);

}  // namespace gpushim
