// Lists and watches AMD's GPUs. All of it comes from sysfs, so no library of AMD's is needed.
#pragma once

#include "node/system/vendor_reader.h"

namespace gpushim::amd {

VendorReader* make_reader(Arena& arena);

}  // namespace gpushim::amd
