#include "node/amd/reader.h"

#include "base/sys.h"
#include "node/amd/discovery.h"

namespace gpushim::amd {
namespace {

class SysfsMonitor final : public Monitor {
 public:
  void watch(string_view root, Span<Gpu> gpus) {
    root_ = root;
    gpus_ = gpus;
  }

  string_view attribute(Arena& arena, const Gpu& gpu, string_view name) const {
    return card_attribute(arena, root_, gpu, name);
  }

  bool is_usable(const Gpu& /*gpu*/) const override { return true; }
  bool is_exclusive(const Gpu& /*gpu*/) const override { return false; }
  std::optional<Span<int>> recently_busy(Arena& /*arena*/, const Gpu& /*gpu*/) const override { return {}; }

  // The card's own figures are for all its partitions together, and for only the memory that is set aside for
  // a processor's GPU. The use of those is that of their processes.
  GpuLoad load(Arena& arena, const Gpu& gpu) const override {
    GpuLoad load;
    load.processes = list_processes(arena, gpu);
    load.memory_total = memory_of(arena, root_, gpu);
    if (gpu.is_partition || load.memory_total > parse_number(attribute(arena, gpu, "mem_info_vram_total"))) {
      for (const GpuProcess& process : load.processes) load.memory_used += process.memory;
    } else {
      load.memory_used = parse_number(attribute(arena, gpu, "mem_info_vram_used")).value_or(0);
    }
    if (!gpu.is_partition)
      load.utilization = parse_int(attribute(arena, gpu, "gpu_busy_percent")).value_or(-1);
    load.known = load.memory_total > 0;
    load.memory_free = load.memory_total - std::min(load.memory_total, load.memory_used);
    return load;
  }

  // The kernel also lists paths of several hops, with greater weights, and gives parallel links as one.
  DirectLinks links(Arena& arena, const Gpu& gpu) const override {
    constexpr uint64_t kXgmi = 11;
    constexpr uint64_t kWeightOfOneHop = 15;
    constexpr uint64_t kMegabytesOfOneLink = 50'000;
    List<BusId> peers(arena);
    for (int link = 0;; ++link) {
      const string_view properties = read_properties(arena, gpu, arena.concat("io_links/", link));
      if (properties.empty()) return {peers};
      const auto peer =
          std::ranges::find(gpus_, static_cast<int>(property(properties, "node_to")), &Gpu::kernel_node);
      if (peer == gpus_.end() || property(properties, "type") != kXgmi ||
          property(properties, "weight") > kWeightOfOneHop)
        continue;
      const uint64_t parallel =
          std::clamp<uint64_t>(property(properties, "max_bandwidth") / kMegabytesOfOneLink, 1, 8);
      peers.resize(peers.size() + parallel, peer->bus_id);
    }
  }

 private:
  string_view read_properties(Arena& arena, const Gpu& gpu, string_view part) const {
    return sys::read_file(
        arena, arena.concat(path_of_node(arena, root_, gpu.kernel_node), '/', part, "/properties").data(),
        1024);
  }

  // Every process that has started ROCr has a file for every GPU, so only memory shows which it uses.
  Span<GpuProcess> list_processes(Arena& arena, const Gpu& gpu) const {
    const sys::Fd directory = sys::open(arena.concat(root_, "/sys/class/kfd/kfd/proc").data(), O_DIRECTORY);
    List<GpuProcess> processes(arena);
    sys::Listing listing(arena, directory.get());
    while (const char* name = listing.next()) {
      char buffer[32];
      const Text<64> file = Text<64>(name) << "/vram_" << gpu.kernel_id;
      const uint64_t memory =
          parse_number(trim(sys::read_file(file.c_str(), buffer, directory.get()))).value_or(0);
      if (memory > 0) processes.push({parse_int(name).value_or(0), memory});
    }
    return processes;
  }

  string_view root_;
  Span<Gpu> gpus_;
};

class Reader final : public VendorReader {
 public:
  Machine list_gpus(Arena& arena, const Context& context, const Needs& needs) override {
    const Listing listing = amd::list_gpus(arena, context.root());
    const List<Gpu> gpus(arena, listing.gpus);
    monitor_.watch(arena.concat(context.root()), gpus);
    for (Gpu& gpu : gpus) {
      const string_view name = needs.identity ? monitor_.attribute(arena, gpu, "product_name") : "";
      if (!name.empty()) gpu.model = Text<64>(name);
    }
    Machine machine;
    machine.gpus = machine.cards = gpus;
    machine.listed = !gpus.empty();
    machine.is_surveyed = true;  // nothing else could be asked
    machine.unreachable = listing.unreachable;
    machine.denied = listing.denied;
    return machine;
  }
  const Monitor& monitor() const override { return monitor_; }
  void close() override {}

 private:
  SysfsMonitor monitor_;
};

}  // namespace

VendorReader* make_reader(Arena& arena) {
  return arena.keep([] { return Reader(); });
}

}  // namespace gpushim::amd
