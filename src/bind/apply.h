// Carries out a binding's effects on this process.
#pragma once

#include "decide/effects/effects.h"

namespace gpushim {

// Returns false when there is no memory for the environment.
bool apply(Arena& arena, const Facts& facts, const Effects& effects);

}  // namespace gpushim
