// Lists NVIDIA's GPUs from three sources, the cheapest first: the kernel, NVML, and CUDA in a helper process.
#pragma once

#include "node/system/vendor_reader.h"

namespace gpushim::nvidia {

VendorReader* make_reader(Arena& arena);

}  // namespace gpushim::nvidia
