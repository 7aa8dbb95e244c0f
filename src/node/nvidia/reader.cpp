#include "node/nvidia/reader.h"

#include "known/vendors/nvidia.h"
#include "node/nvidia/discovery.h"
#include "node/nvidia/driver.h"
#include "node/nvidia/nvml.h"
#include "node/system/mps.h"

namespace gpushim::nvidia {
namespace {

void add_driver_order(Arena& arena, const Context& context, bool pci_order, Machine& machine) {
  const Span<Uuid> order = ask_driver_order(arena, context.environment, {{}, pci_order}, machine.mps_running);
  machine.driver_asked =
      std::any_of(order.begin(), order.end(), [&](const Uuid& uuid) { return machine.find(uuid); });
  List<Gpu> gpus(arena);
  List<Gpu> unusable(arena, machine.unusable);
  for (Gpu gpu : machine.gpus) {
    gpu.driver_ordinal = index_of(order, gpu.uuid);
    if (machine.mps_running && machine.driver_asked && gpu.driver_ordinal < 0)
      gpu.fault = GpuFault::not_served_by_mps;
    (gpu.fault == GpuFault::none ? gpus : unusable).push(gpu);
  }
  machine.gpus = gpus;
  machine.unusable = unusable;
}

// Learns which GPUs the numbers of `list` are. Even cards of one model need not be in bus order.
void ask_about_numbers(Arena& arena, const Context& context, string_view list, bool pci_order,
                       Machine& machine) {
  const List<Gpu> gpus(arena, machine.gpus);
  for (const Uuid& uuid :
       ask_driver_order(arena, context.environment, {list, pci_order}, machine.mps_running)) {
    const std::optional<NumberEntry> entry = read_number_entry(take_until(list, ','));
    const Gpu* gpu = machine.find(uuid);
    if (gpu == nullptr || !entry) continue;
    gpus[gpu - machine.gpus.data()].driver_ordinal = static_cast<int>(entry->number);
    machine.driver_asked = true;
  }
  machine.gpus = gpus;
}

// Drivers differ in how they number the cards of a node with MIG instances, and in how many instances they
// show to one process. An instance may hide every other device, so each number is asked about alone.
void ask_about_mig(Arena& arena, const Context& context, const Needs& needs, Machine& machine) {
  string_view numbers = first_entries(needs.numbered_list, count_of(machine.gpus));
  while (!numbers.empty())
    ask_about_numbers(arena, context, take_until(numbers, ','), needs.pci_order, machine);
  if (!needs.pool_to_show) return;
  TextBuilder every_gpu(arena);
  for (const Gpu& gpu : machine.gpus) every_gpu.separate(",") << gpu.full_uuid();
  const string_view pool = needs.pool_to_show->empty() ? every_gpu.view() : *needs.pool_to_show;
  machine.shows_mig_pool = has_part(pool, "MIG-") && count_entries(pool) > 1 &&
                           count_of(ask_driver_order(arena, context.environment, {pool},
                                                     machine.mps_running)) == count_entries(pool);
}

// Older Jetsons have neither a listing nor NVML, and one GPU.
void list_only_gpu(Arena& arena, const Context& context, Machine& machine) {
  const Span<Uuid> uuids = ask_driver_order(arena, context.environment, {}, machine.mps_running);
  if (uuids.size() != 1) return;
  List<Gpu> gpus(arena);
  gpus.push({.uuid = uuids[0], .card_uuid = {}, .bus_id = {}, .model = {}});
  machine.gpus = gpus;
  machine.listed = true;
}

// Where the kernel's listing and the driver disagree, the driver is right.
void consult_driver(Arena& arena, const Context& context, const Needs& needs, Nvml& nvml, Machine& machine) {
  const bool lacks_facts =
      !machine.listed || ((needs.identity || machine.renumbers(needs.pci_order)) && !machine.identified());
  const bool must_survey = needs.survey || lacks_facts || machine.has_fault(GpuFault::dead);
  if (must_survey || needs.load) nvml.open(context.root(), context.environment);
  // Once NVML has started, its count costs nothing, and shows whether a card is dead.
  if (must_survey || (needs.load && nvml.count() < count_of(machine.gpus))) nvml.list_gpus(arena, machine);
  machine.may_hide_partitions = !shows_mig_instances(arena, context.root());
  if (!machine.listed) {
    if (machine.cards.empty() && machine.unreachable == 0 && !machine.is_surveyed)
      list_only_gpu(arena, context, machine);
  } else if (machine.has_instances()) {
    ask_about_mig(arena, context, needs, machine);
  } else if ((needs.mps_gpus && machine.mps_running) ||
             (needs.driver_order && machine.renumbers(needs.pci_order))) {
    add_driver_order(arena, context, needs.pci_order, machine);
  } else if (needs.verifies_numbers && !needs.numbered_list.empty() && !needs.pci_order &&
             machine.gpus.size() > 1) {
    ask_about_numbers(arena, context, needs.numbered_list, false, machine);
  }
}

class Reader final : public VendorReader {
 public:
  explicit Reader(Arena& arena) : nvml_(arena) {}

  Machine list_gpus(Arena& arena, const Context& context, const Needs& needs) override {
    const string_view mps_directory = context.environment[kMpsDirectory];
    const bool has_mps = needs.mps != MpsRole::ignored &&
                         has_mps_daemon(arena, mps_directory.empty() ? kDefaultMpsDirectory : mps_directory);
    Machine machine = discover_gpus(arena, context.root(), needs.identity || needs.survey || has_mps);
    machine.has_mps = has_mps;
    machine.mps_running = has_mps && needs.mps == MpsRole::numbers_gpus;
    if (!context.may_ask_driver) return machine;
    consult_driver(arena, context, needs, nvml_, machine);
    if (has_mps && needs.mps == MpsRole::came_later && context.stage == Stage::init) {
      if (const Span<Uuid> served = ask_driver_order(arena, context.environment, {}); !served.empty())
        machine.served_by_later_mps = served;
    }
    return machine;
  }
  const Monitor& monitor() const override { return nvml_; }
  void close() override { nvml_.close(); }

 private:
  Nvml nvml_;
};

}  // namespace

VendorReader* make_reader(Arena& arena) {
  return arena.keep([&] { return Reader(arena); });
}

}  // namespace gpushim::nvidia
