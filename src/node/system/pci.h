// What Linux says of a GPU's place on the PCI bus, whoever made it. `root` stands before /sys.
#pragma once

#include "base/gpu.h"

namespace gpushim {

// The text of one of the device's files in sysfs; empty if it has none of that name.
string_view read_pci_attribute(Arena& arena, string_view root, const Gpu& gpu, string_view name);
// The id of the NUMA node that a GPU hangs on, or -1.
int numa_node_of(Arena& arena, string_view root, const Gpu& gpu);
// The bridges from the root to the device behind this link of sysfs, each after a slash. Empty for a device
// that is on no PCI bus, such as a software one.
string_view pci_path_of(Arena& arena, string_view link);
string_view pci_path_of(Arena& arena, string_view root, const Gpu& gpu);

}  // namespace gpushim
