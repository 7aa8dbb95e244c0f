// The programs that gpushim leaves alone, because they serve the whole node.
#pragma once

#include "model/program.h"

namespace gpushim {

// `also` is the value of --exempt.
bool is_exempt(const Program& program, string_view also);

}  // namespace gpushim
