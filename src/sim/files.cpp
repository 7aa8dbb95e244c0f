// The /proc, /sys and /dev entries of a simulated node.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "sim/blueprint.h"

namespace sim {
namespace {

namespace fs = std::filesystem;

void write(const fs::path& path, const std::string& text, int mode = 0644) {
  fs::create_directories(path.parent_path());
  std::ofstream file(path);
  if (!(file << text).flush())
    throw std::runtime_error(fmt::format("cannot write '{}'; choose another directory", path.string()));
  fs::permissions(path, static_cast<fs::perms>(mode));
}

void write_proc(const Description& description, const Card& card, const fs::path& driver) {
  const std::string uuid = description.cold
                               ? "GPU-\?\?\?\?\?\?\?\?-\?\?\?\?-\?\?\?\?-\?\?\?\?-\?\?\?\?\?\?\?\?\?\?\?\?"
                               : card.uuid;
  write(driver / "gpus" / card.bus_id() / "information",
        fmt::format(
            "Model: \t\t {}\nIRQ:   \t\t {}\nGPU UUID: \t {}\nVideo BIOS: \t 00.00.00.00.00\nBus Type: \t "
            "PCIe\n"
            "DMA Size: \t 47 bits\nDMA Mask: \t 0x7fffffffffff\nBus Location: \t {}\nDevice Minor: \t {}\n"
            "GPU Firmware: \t 999.0\n{}:\t {}\n",
            card.model, 100 + card.minor, uuid, card.bus_id(), card.minor,
            description.cuda_version < 11010 ? "Blacklisted" : "GPU Excluded",
            card.state == "excluded" ? "Yes" : "No"));
  if (description.without_capabilities) return;
  const fs::path mig = driver / "capabilities" / fmt::format("gpu{}", card.minor) / "mig";
  fs::create_directories(mig);
  for (const Instance& instance : card.instances)
    write(mig / fmt::format("gi{}", instance.gpu_instance) / "ci0" / "access", "");
}

// As in sysfs, a device is a directory under its bridges, and lists of devices link to it.
void link_device(const fs::path& link, const fs::path& device) {
  fs::create_directories(link.parent_path());
  fs::create_symlink(device.lexically_relative(link.parent_path()), link);
}

// Each NUMA node has a PCI root, with a switch for every so many GPUs.
fs::path bridge_above(const Blueprint& blueprint, const fs::path& root, int gpu, bool is_switch) {
  const int bus = blueprint.machine.cards[gpu].numa;
  const fs::path pci_root = root / "sys/devices" / fmt::format("pci0000:{:02x}", bus);
  const int number = gpu / blueprint.gpus_per_switch;
  return is_switch ? pci_root / fmt::format("0000:{:02x}:{:02x}.{}", bus, number / 8, number % 8) : pci_root;
}

void write_nics(const Blueprint& blueprint, const fs::path& root) {
  if (blueprint.description.slingshot) fs::create_directories(root / "sys/class/cxi/cxi0");
  int number = 0;
  for (const Nic& nic : blueprint.nics) {
    const fs::path device =
        bridge_above(blueprint, root, nic.gpu, nic.is_beside) / fmt::format("0001:{:02x}:00.0", number);
    const fs::path adapter = device / "infiniband" / fmt::format("mlx5_{}", number++);
    write(device / "numa_node", fmt::format("{}\n", blueprint.machine.cards[nic.gpu].numa));
    write(adapter / "node_type", "1: CA\n");
    write(adapter / "ports/1/state", nic.is_active ? "4: ACTIVE\n" : "1: DOWN\n");
    write(adapter / "ports/1/link_layer", "InfiniBand\n");
    link_device(adapter / "device", device);
    link_device(root / "sys/class/infiniband" / adapter.filename(), adapter);
  }
}

void write_cpus(const std::vector<NumaNode>& numa_nodes, const fs::path& system) {
  std::vector<int> ids;
  for (const NumaNode& numa : numa_nodes) {
    ids.push_back(numa.id);
    std::vector<int> cpus;
    for (const std::vector<int>& threads : numa.cores) {
      for (const int cpu : threads) {
        const fs::path topology = system / "cpu" / fmt::format("cpu{}", cpu) / "topology";
        write(topology / "physical_package_id", fmt::format("{}\n", numa.socket));
        write(topology / "thread_siblings_list", fmt::format("{}\n", fmt::join(threads, ",")));
        cpus.push_back(cpu);
      }
    }
    std::sort(cpus.begin(), cpus.end());
    std::vector<int> distances;
    distances.reserve(numa_nodes.size());
    for (const NumaNode& other : numa_nodes)
      distances.push_back(&other == &numa ? 10 : other.socket == numa.socket ? 12 : 32);
    const fs::path node = system / "node" / fmt::format("node{}", numa.id);
    write(node / "cpulist", fmt::format("{}\n", fmt::join(cpus, ",")));
    write(node / "distance", fmt::format("{}\n", fmt::join(distances, " ")));
  }
  write(system / "node" / "online", fmt::format("{}\n", fmt::join(ids, ",")));
}

// The two halves of an MI250X have four xGMI links between them, and one or two to some of the other halves.
int count_xgmi_links(int a, int b) {
  constexpr std::array<int, 3> kLinks[] = {{0, 1, 4}, {2, 3, 4}, {4, 5, 4}, {6, 7, 4}, {0, 6, 2}, {2, 4, 2},
                                           {0, 2, 1}, {1, 3, 1}, {1, 5, 1}, {3, 7, 1}, {4, 6, 1}, {5, 7, 1}};
  for (const auto& [first, second, links] : kLinks) {
    if (std::minmax(a, b) == std::minmax(first, second)) return links;
  }
  return 0;
}

void write_amd_gpu(const Blueprint& blueprint, const fs::path& root, int gpu) {
  constexpr uint64_t kMemory = uint64_t{64} << 30;
  const Card& card = blueprint.machine.cards[gpu];
  const fs::path kfd = root / "sys/class/kfd/kfd";
  const fs::path node = kfd / "topology/nodes" / std::to_string(gpu + 1);
  const int kernel_id = 1000 + gpu;
  write(node / "gpu_id", fmt::format("{}\n", kernel_id));
  write(node / "mem_banks/0/properties", fmt::format("size_in_bytes {}\n", kMemory));
  write(node / "properties",
        fmt::format("simd_count 440\nsimd_per_cu 4\ngfx_target_version 90010\nlocation_id {}\ndomain 0\n"
                    "drm_render_minor {}\nunique_id {}\n",
                    card.bus << 8, 128 + gpu, std::hash<std::string>()(card.uuid)));
  for (int peer = 0, link = 0; peer < static_cast<int>(blueprint.machine.cards.size()); ++peer) {
    if (const int links = count_xgmi_links(gpu, peer))
      write(node / "io_links" / std::to_string(link++) / "properties",
            fmt::format("type 11\nnode_to {}\nweight 15\nmax_bandwidth {}\n", peer + 1, 50000 * links));
  }
  if (std::ranges::count(blueprint.description.deny, gpu) == 0)
    write(root / "dev/dri" / fmt::format("renderD{}", 128 + gpu), "", 0666);

  uint64_t used_mib = card.other_memory_mib;
  int utilization = 0;
  for (const Process& process : blueprint.machine.processes) {
    if (process.uuid != card.uuid) continue;
    write(kfd / fmt::format("proc/{}/vram_{}", process.pid, kernel_id),
          fmt::format("{}\n", process.memory_mib * kMebibyte));
    used_mib += process.memory_mib;
    utilization = process.utilization;
  }
  const fs::path device = bridge_above(blueprint, root, gpu, true) / card.bus_id();
  link_device(root / "sys/bus/pci/devices" / card.bus_id(), device);
  write(device / "numa_node", fmt::format("{}\n", card.numa));
  write(device / "product_name", "Simulated MI250X\n");
  write(device / "mem_info_vram_total", fmt::format("{}\n", kMemory));
  write(device / "mem_info_vram_used", fmt::format("{}\n", used_mib * kMebibyte));
  write(device / "gpu_busy_percent", fmt::format("{}\n", utilization));
}

void write_listed_gpus(const Blueprint& blueprint, const fs::path& root) {
  write(root / "machine", Machine().to_text());
  write(root / "dev/kfd", "", 0666);
  write(root / "sys/class/kfd/kfd/topology/nodes/0/properties", "cpu_cores_count 128\nsimd_count 0\n");
  for (int gpu = 0; gpu < static_cast<int>(blueprint.machine.cards.size()); ++gpu)
    write_amd_gpu(blueprint, root, gpu);
}

void write_nvidia_gpus(const Blueprint& blueprint, const fs::path& root) {
  const Description& description = blueprint.description;
  const fs::path driver = root / "proc/driver/nvidia";
  write(root / "machine", blueprint.machine.to_text());
  write(root / "contexts", "", 0666);
  if (!description.mps.empty()) write(root / "mps/control", "");
  const bool has_listing = !description.wsl && !description.jetson;
  write(root / "dev/nvidiactl", "", 0666);
  write(root / "dev/nvidia-uvm", "", 0666);
  if (description.wsl) write(root / "dev/dxg", "", 0666);
  if (has_listing) write(driver / "version", "NVRM version: Simulated Kernel Module  999.0\n");
  int gpu = 0;
  for (const Card& card : blueprint.machine.cards) {
    if (std::count(description.deny.begin(), description.deny.end(), gpu++) == 0) {
      write(root / "dev" / fmt::format("nvidia{}", card.minor), "", 0666);
    }
    if (!has_listing) continue;
    write_proc(description, card, driver);
    if (blueprint.gpus_are_numa_nodes)
      write(driver / "gpus" / card.bus_id() / "numa_status", "Status: online\n");
    const fs::path device = bridge_above(blueprint, root, gpu - 1, true) / card.bus_id();
    link_device(root / "sys/bus/pci/devices" / card.bus_id(), device);
    write(device / "numa_node", fmt::format("{}\n", card.numa));
    write(device / "device", fmt::format("{:#06x}\n", std::hash<std::string>()(card.model) % 0x10000));
  }
}

}  // namespace

void write_files(const Blueprint& blueprint, const fs::path& root) {
  blueprint.is_amds ? write_listed_gpus(blueprint, root) : write_nvidia_gpus(blueprint, root);
  write_nics(blueprint, root);
  write_cpus(blueprint.numa_nodes, root / "sys/devices/system");
}

}  // namespace sim
