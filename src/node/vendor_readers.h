// Which vendor's GPUs a process is meant for, and that vendor's reader.
#pragma once

#include "base/monitor.h"
#include "model/vendor.h"
#include "node/system/vendor_reader.h"

namespace gpushim {

// Sets the context's vendor, from the node and the context's environment and saved assignment. `driver` is
// the vendor whose driver the process is starting, if it is. That wins if the node has its GPUs.
void choose_vendor(Arena& arena, Context& context, const Vendor* driver = nullptr);
// The reader lives in `arena`. Null when there is no memory.
VendorReader* make_reader(Arena& arena, const Vendor& vendor);

}  // namespace gpushim
