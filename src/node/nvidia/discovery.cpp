#include "node/nvidia/discovery.h"

#include <unistd.h>

#include "base/sys.h"
#include "node/system/pci.h"

namespace gpushim {
namespace {

// access() sees a cgroup's denial, and unlike open() does not start the GPU. Returns 0 or -errno.
long check_device_file(Arena& arena, string_view root, int minor) {
  return sys::access(arena.concat(root, "/dev/nvidia", minor).data(), R_OK | W_OK);
}

bool has_mig_instances(Arena& arena, int driver_directory, int minor) {
  Text<64> path;
  const sys::Fd directory =
      sys::open((path << "capabilities/gpu" << minor << "/mig").c_str(), O_DIRECTORY, driver_directory);
  if (!directory) return false;
  sys::Listing listing(arena, directory.get());
  while (const char* name = listing.next()) {
    if (name[0] == 'g' && name[1] == 'i') return true;
  }
  return false;
}

List<Gpu> list_cards(Arena& arena, int gpus_directory) {
  List<Gpu> cards(arena);
  sys::Listing listing(arena, gpus_directory);
  while (const char* name = listing.next()) {
    if (name[0] == '.') continue;
    Gpu card;
    card.bus_id << name;
    cards.push(card);
    for (size_t i = cards.size(); i > 1 && comes_before(cards[i - 1].bus_id, cards[i - 2].bus_id); --i)
      std::swap(cards[i - 1], cards[i - 2]);
  }
  return cards;
}

// If all cards are of one model and within reach, it does not matter which has which device file.
bool are_interchangeable(Arena& arena, string_view root, int driver_directory, Span<Gpu> cards) {
  string_view model;
  for (int i = 0; i < count_of(cards); ++i) {
    const string_view id = read_pci_attribute(arena, root, cards[i], "device");
    if (i == 0) model = id;
    if (id.empty() || id != model || check_device_file(arena, root, i) != 0 ||
        has_mig_instances(arena, driver_directory, i))
      return false;
  }
  return true;
}

// Adds its UUID, model and minor number to a GPU, or its fault.
void read_identity(Arena& arena, string_view root, Gpu& gpu) {
  const string_view path = arena.concat(root, "/proc/driver/nvidia/gpus/", gpu.bus_id, "/information");
  parse_information(sys::read_file(arena, path.data(), 1024), gpu);
}

}  // namespace

void parse_information(string_view lines, Gpu& gpu) {
  while (!lines.empty()) {
    string_view line = take_until(lines, '\n');
    const string_view key = take_until(line, ':');
    const string_view value = trim(line);
    if ((key == "GPU Excluded" || key == "Blacklisted") && value == "Yes") gpu.fault = GpuFault::excluded;
    if (key == "Model") gpu.model = Text<64>(value);
    if (key == "Device Minor") gpu.minor = parse_int(value).value_or(-1);
    // Question marks stand in for the UUID until something has initialised the GPU.
    if (key == "GPU UUID" && is_uuid(skip(value, 4))) gpu.uuid = Uuid(skip(value, 4));
  }
  // The file is empty if the driver could not wake the GPU.
  if (gpu.minor < 0 && gpu.fault == GpuFault::none) gpu.fault = GpuFault::dead;
}

Machine discover_gpus(Arena& arena, string_view root, bool with_identity) {
  Machine node;
  const sys::Fd driver = sys::open(arena.concat(root, "/proc/driver/nvidia").data(), O_DIRECTORY);
  const sys::Fd gpus = sys::open("gpus", O_DIRECTORY, driver.get());
  if (!gpus) return node;

  const List<Gpu> cards = list_cards(arena, gpus.get());
  const bool reads_each = with_identity || !are_interchangeable(arena, root, driver.get(), cards);
  List<Gpu> found(arena);
  found.reserve(cards.size());
  List<Gpu> unusable(arena);
  for (Gpu& gpu : cards) {
    if (reads_each) {
      read_identity(arena, root, gpu);
      if (gpu.fault != GpuFault::none) {
        unusable.push(gpu);
        continue;
      }
      if (const long error = check_device_file(arena, root, gpu.minor)) {
        ++node.unreachable;
        node.denied += error == -ENOENT ? 0 : 1;
        continue;
      }
      node.mixed_models |= !found.empty() && gpu.model != found[0].model;
      node.has_mig |= has_mig_instances(arena, driver.get(), gpu.minor);
    }
    gpu.index = count_of(found);
    found.push(gpu);
  }
  node.cards = found;
  node.unusable = unusable;
  node.listed = !found.empty() && !node.has_mig;
  if (node.listed) node.gpus = found;
  return node;
}

bool shows_mig_instances(Arena& arena, string_view root) {
  return sys::access(arena.concat(root, "/proc/driver/nvidia/capabilities").data(), F_OK) == 0;
}

}  // namespace gpushim
