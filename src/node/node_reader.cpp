#include "node/node_reader.h"

#include "base/gpu.h"
#include "base/sys.h"
#include "node/system/cpus.h"
#include "node/system/pci.h"

namespace gpushim {
namespace {

// Every rank must find the same order, and mlx5_2 comes before mlx5_10.
Span<string_view> sorted_names(Arena& arena, string_view path) {
  const sys::Fd directory = sys::open(path.data(), O_DIRECTORY);
  List<string_view> names(arena);
  sys::Listing listing(arena, directory.get());
  while (const char* name = listing.next()) {
    if (name[0] == '.') continue;
    names.push(arena.concat(name));
    for (size_t i = names.size(); i > 1 && comes_before(names[i - 1], names[i - 2]); --i)
      std::swap(names[i - 1], names[i - 2]);
  }
  return names;
}

// Adds the active ports, in the order of their names, and each GPU's place in the PCI tree.
void add_nics(Arena& arena, string_view root, Machine& machine) {
  const auto read = [&](string_view directory, string_view name) {
    return trim(sys::read_file(arena, arena.concat(directory, '/', name).data(), 32));
  };
  List<NicPort> ports(arena);
  const string_view adapters = arena.concat(root, "/sys/class/infiniband");
  for (const string_view name : sorted_names(arena, adapters)) {
    const string_view adapter = arena.concat(adapters, '/', name);
    const string_view pci_path = pci_path_of(arena, adapter);
    // iWARP adapters are listed here too, and UCX cannot use them.
    if (pci_path.empty() || has_suffix(read(adapter, "node_type"), "RNIC")) continue;
    for (const string_view number : sorted_names(arena, arena.concat(adapter, "/ports"))) {
      const string_view port = arena.concat(adapter, "/ports/", number);
      const string_view link_layer = read(port, "link_layer");
      if (has_suffix(read(port, "state"), " ACTIVE") && has_word("InfiniBand Ethernet", link_layer))
        ports.push({arena.concat(name, ':', number), pci_path,
                    parse_int(read(adapter, "device/numa_node")).value_or(-1), link_layer == "InfiniBand"});
    }
  }
  machine.nic_ports = ports;
  machine.has_slingshot = !sorted_names(arena, arena.concat(root, "/sys/class/cxi")).empty();

  const List<Gpu> gpus(arena, machine.gpus);
  for (Gpu& gpu : gpus) {
    gpu.pci_path = pci_path_of(arena, root, gpu);
    gpu.numa = numa_node_of(arena, root, gpu);
  }
  machine.gpus = gpus;
}

void add_cpus(Arena& arena, const Context& context, bool in_full, Machine& machine) {
  const List<Gpu> gpus(arena, machine.gpus);
  for (Gpu& gpu : gpus) gpu.numa = numa_node_of(arena, context.root(), gpu);
  machine.gpus = gpus;
  if (!in_full && std::ranges::all_of(gpus, [&](const Gpu& gpu) { return gpu.numa == gpus[0].numa; })) return;
  machine.topology = read_topology(arena, context.root(), in_full);
  if (const string_view simulated = context.environment[kSimulatedCpusVariable]; !simulated.empty()) {
    machine.cpus = CpuSet::from_list(simulated).value_or(CpuSet()).ids(arena);
    return;
  }
  machine.cpus = allowed_cpus().ids(arena);
}

}  // namespace

Machine NodeReader::read(Arena& arena, const Context& context, const Needs& needs) {
  if (vendor_ == nullptr) vendor_ = make_reader(arena_, *context.vendor);
  if (vendor_ == nullptr || (needs.load && !context.may_ask_driver)) return {};
  Machine machine = vendor_->list_gpus(arena, context, needs);
  if (needs.cpus || needs.nearness) add_cpus(arena, context, needs.cpus, machine);
  if (needs.nics) add_nics(arena, context.root(), machine);
  return machine;
}

void NodeReader::close() {
  if (vendor_ != nullptr) vendor_->close();
}

}  // namespace gpushim
