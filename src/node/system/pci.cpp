#include "node/system/pci.h"

#include "base/sys.h"

namespace gpushim {

string_view read_pci_attribute(Arena& arena, string_view root, const Gpu& gpu, string_view name) {
  return trim(
      sys::read_file(arena, arena.concat(root, "/sys/bus/pci/devices/", gpu.bus_id, '/', name).data(), 16));
}

int numa_node_of(Arena& arena, string_view root, const Gpu& gpu) {
  return parse_int(read_pci_attribute(arena, root, gpu, "numa_node")).value_or(-1);
}

string_view pci_path_of(Arena& arena, string_view link) {
  const string_view target = sys::read_link(arena, link.data());
  return arena.concat(skip(target, target.find("/pci")));
}

string_view pci_path_of(Arena& arena, string_view root, const Gpu& gpu) {
  return pci_path_of(arena, arena.concat(root, "/sys/bus/pci/devices/", gpu.bus_id));
}

}  // namespace gpushim
