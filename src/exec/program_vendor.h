// Whose GPUs a command is for, on a node that has two vendors'. A lease must be taken before any driver
// starts.
#pragma once

#include "model/vendor.h"

namespace gpushim::cli {

// The vendor whose runtime the programs on the command line are linked against, or have among their Python
// packages. Null if that is none, or more than one.
const Vendor* vendor_of_command(Arena& arena, const Context& context);

}  // namespace gpushim::cli
