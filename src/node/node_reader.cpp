#include "node/node_reader.h"

#include "node/nics.h"
#include "node/system/cpus.h"
#include "node/system/pci.h"

namespace gpushim {
namespace {

void add_cpus(Arena& arena, const Context& context, Machine& machine) {
  machine.topology = read_topology(arena, context.root());
  const List<Gpu> gpus(arena, machine.gpus);
  for (Gpu& gpu : gpus) gpu.numa = numa_node_of(arena, context.root(), gpu);
  machine.gpus = gpus;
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
  if (needs.cpus) add_cpus(arena, context, machine);
  if (needs.nics) add_nics(arena, context.root(), machine);
  return machine;
}

void NodeReader::close() {
  if (vendor_ != nullptr) vendor_->close();
}

}  // namespace gpushim
