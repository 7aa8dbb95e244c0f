// Compares what a running driver shows with what was assigned.
#pragma once

#include "decide/effects/effects.h"
#include "model/driver_answer.h"

namespace gpushim {

enum class Agreement {
  unchecked,
  exact,     // the driver shows the assignment
  filtered,  // it shows more, and the hooks hide the rest
  wrong,     // it lacks an assigned GPU
};

struct DriverCheck {
  Agreement agreement = Agreement::exact;
  Diagnostic diagnostic = {};  // the error if it is wrong, and a warning if it is filtered
  Span<int> ordinals = {};     // if it is filtered: the driver's numbers of the GPUs to present
  Span<Uuid> assigned = {};    // the GPUs that the process really has
  Span<Uuid> shown = {};       // all that the driver shows
};

// A driver that is not running agrees with anything.
DriverCheck check_driver(Arena& arena, const Facts& facts, const Assignment& assignment,
                         const Effects& effects, const DriverAnswer& answer);
// What a driver that is about to read the assignment will show. Nothing if there is no assignment, or its
// GPUs are not known.
std::optional<DriverCheck> expect_of_driver(Arena& arena, const Facts& facts, const Assignment& assignment,
                                            const Effects& effects);

}  // namespace gpushim
