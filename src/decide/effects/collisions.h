// What to say about ranks that end up on one GPU, or that ask for a GPU which they cannot see.
#pragma once

#include "decide/effects/effects.h"
#include "model/saved_assignment.h"

namespace gpushim {

// What the process with this saved assignment has seen of its launch.
struct SeenUses {
  Span<GpuUse> all;
  string_view gpu;  // the one in question, as `all` names it
  string_view spelling;
  int gpus_in_sight;
};
// No diagnostic if one rank has that GPU to itself, or if that is how the job is meant to run.
Diagnostic describe_collision(Arena& arena, const Context& context, const SavedAssignment& saved,
                              const SeenUses& uses);
// For where gpushim cannot see the ranks' use: a warning, in one rank of the node, that they must share.
Diagnostic predict_crowding(Arena& arena, const Context& context, const SavedAssignment& saved);

struct DeviceAdvice {
  Diagnostic advice = {};          // none if gpushim has changed no number that the program could have meant
  bool failure_is_enough = false;  // otherwise the driver must have reported a bad device number
  bool failure_after_list_is_enough = false;  // if the program has read its list of GPUs
};
DeviceAdvice advise_on_device_numbers(Arena& arena, const Context& context, const Effects& effects);

// For a rank that selects a device which it does not see. No diagnostic if gpushim did not hide that device.
Diagnostic describe_missing_device(Arena& arena, const SavedAssignment& saved, int device);

}  // namespace gpushim
