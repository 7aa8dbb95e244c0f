#include "node/amd/discovery.h"

#include <unistd.h>

#include "base/sys.h"

namespace gpushim::amd {
namespace {

// The GPUs in processors have up to 16 compute units, and the smallest partition of a compute card has more.
constexpr uint64_t kMostUnitsOfDisplayGpu = 16;

struct Found {
  Gpu gpu;
  uint64_t place;  // on the bus
  bool is_integrated = false;
};

// A partition has its number where a PCI address has the function.
BusId bus_id_of_card(Arena& arena, string_view root, uint32_t domain, uint32_t location) {
  const BusId own = bus_id_at(domain, location);
  const bool is_device =
      location % 8 == 0 ||
      sys::access(arena.concat(root, "/sys/bus/pci/devices/", own, "/mem_info_vram_total").data(), F_OK) == 0;
  return is_device ? own : bus_id_at(domain, location - location % 8);
}

Found describe_node(Arena& arena, string_view root, int node, string_view properties) {
  const auto domain = static_cast<uint32_t>(property(properties, "domain"));
  const auto location = static_cast<uint32_t>(property(properties, "location_id"));
  const string_view id =
      sys::read_file(arena, arena.concat(path_of_node(arena, root, node), "/gpu_id").data(), 32);
  Gpu gpu;
  gpu.minor = static_cast<int>(property(properties, "drm_render_minor"));
  gpu.kernel_node = node;
  gpu.kernel_id = static_cast<uint32_t>(parse_number(trim(id)).value_or(0));
  gpu.unique_id = property(properties, "unique_id");
  gpu.uuid = uuid_at(domain, location, gpu.kernel_id);
  gpu.bus_id = bus_id_of_card(arena, root, domain, location);
  const uint64_t target = property(properties, "gfx_target_version");
  ((gpu.model << "AMD gfx" << target / 10000).hex(target / 100 % 100, 1)).hex(target % 100, 1);
  return {gpu, uint64_t{domain} << 32 | location};
}

// access() sees a cgroup's denial, and does not wake the GPU.
long check_device_files(Arena& arena, string_view root, const Gpu& gpu, Listing& listing) {
  for (const string_view file : {string_view("/dev/kfd"), arena.concat("/dev/dri/renderD", gpu.minor)}) {
    const long error = sys::access(arena.concat(root, file).data(), R_OK | W_OK);
    if (error == -EACCES) listing.forbidden = file;
    if (error != 0) return error;
  }
  return 0;
}

// The kernel measures how busy a card's own memory is, and has no such file for a processor's GPU.
bool has_own_memory(Arena& arena, string_view root, const Gpu& gpu) {
  return sys::access(arena.concat(root, "/sys/bus/pci/devices/", gpu.bus_id, "/mem_busy_percent").data(),
                     F_OK) == 0;
}

// A card is divided in two at least.
bool has_part_of_card(Arena& arena, string_view root, const Gpu& gpu) {
  const uint64_t own = memory_of(arena, root, gpu);
  return own > 0 &&
         own < parse_number(card_attribute(arena, root, gpu, "mem_info_vram_total")).value_or(0) / 4 * 3;
}

Span<Gpu> number_in_bus_order(Arena& arena, const List<Found>& found) {
  for (size_t i = 1; i < found.size(); ++i) {
    for (size_t j = i; j > 0 && found[j].place < found[j - 1].place; --j) std::swap(found[j], found[j - 1]);
  }
  List<Gpu> gpus(arena);
  for (const Found& one : found) {
    Gpu gpu = one.gpu;
    gpu.index = count_of(gpus);
    gpu.has_own_id = gpu.unique_id != 0;
    for (const Found& other : found) {
      gpu.has_own_id &= &other == &one || other.gpu.unique_id != gpu.unique_id;
      gpu.is_partition |= &other != &one && other.gpu.bus_id == gpu.bus_id;
      gpu.is_spare |= one.is_integrated && !other.is_integrated;
    }
    gpus.push(gpu);
  }
  return gpus;
}

}  // namespace

Listing list_gpus(Arena& arena, string_view root) {
  Listing listing;
  List<Found> found(arena);
  for (int node = 0;; ++node) {
    const sys::Fd directory = sys::open(path_of_node(arena, root, node).data(), O_DIRECTORY);
    if (!directory) break;
    const string_view properties = sys::read_file(arena, "properties", 4096, directory.get());
    const uint64_t vector_units = property(properties, "simd_count");
    if (vector_units == 0 && !properties.empty()) continue;  // a processor
    // The kernel does not describe a GPU that a cgroup denies.
    Found one = describe_node(arena, root, node, properties);
    if (const long error = properties.empty() ? -EPERM : check_device_files(arena, root, one.gpu, listing)) {
      ++listing.unreachable;
      listing.denied += error == -ENOENT ? 0 : 1;
      continue;
    }
    const bool is_small = vector_units <= kMostUnitsOfDisplayGpu * property(properties, "simd_per_cu");
    listing.has_compute_card |= !is_small;
    one.is_integrated = is_small && !has_own_memory(arena, root, one.gpu);
    one.gpu.driver_ordinal = count_of(found);
    found.push(one);
  }
  // A partition's siblings may be out of reach, as in a container.
  for (Found& one : found)
    one.gpu.is_partition = listing.unreachable > 0 && has_part_of_card(arena, root, one.gpu);
  listing.gpus = number_in_bus_order(arena, found);
  return listing;
}

Uuid uuid_at(uint32_t domain, uint32_t location, uint32_t kernel_id) {
  Uuid uuid;
  (uuid.hex(domain, 8) << '-').hex(location % 0x10000, 4) << "-1002-0000-";  // 1002 is AMD, on the PCI bus
  return uuid.hex(kernel_id, 12);
}

BusId bus_id_at(uint32_t domain, uint32_t location) {
  BusId id;
  return ((id.hex(domain, 4) << ':').hex(location >> 8 & 0xff, 2) << ':').hex(location >> 3 & 0x1f, 2)
         << '.' << location % 8;
}

string_view path_of_node(Arena& arena, string_view root, int node) {
  return arena.concat(root, "/sys/class/kfd/kfd/topology/nodes/", node);
}

uint64_t memory_of(Arena& arena, string_view root, const Gpu& gpu) {
  const string_view file =
      arena.concat(path_of_node(arena, root, gpu.kernel_node), "/mem_banks/0/properties");
  return property(sys::read_file(arena, file.data(), 1024), "size_in_bytes");
}

string_view card_attribute(Arena& arena, string_view root, const Gpu& gpu, string_view name) {
  return trim(
      sys::read_file(arena, arena.concat(root, "/sys/bus/pci/devices/", gpu.bus_id, '/', name).data(), 64));
}

uint64_t property(string_view properties, string_view name) {
  while (!properties.empty()) {
    string_view line = take_until(properties, '\n');
    if (take_until(line, ' ') == name) return parse_number(line).value_or(0);
  }
  return 0;
}

}  // namespace gpushim::amd
