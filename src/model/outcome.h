// How a binding ends.
#pragma once

#include "base/diagnostic.h"

namespace gpushim {

enum class Outcome {
  assigned,
  refused,       // the process gets no GPU, and a diagnostic says why
  left_alone,    // for good
  deferred,      // until cuInit
  needs_driver,  // until a stage that may ask the driver
  no_gpus,       // none was found, which the driver will report by itself
  out_of_memory,
};
constexpr bool is_failure(Outcome outcome) {
  return outcome == Outcome::refused || outcome == Outcome::out_of_memory;
}

// A step's reason to end the binding without an assignment.
struct Stop {
  Outcome outcome;
  Diagnostic error = {};
};

}  // namespace gpushim
