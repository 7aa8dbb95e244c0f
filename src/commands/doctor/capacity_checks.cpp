// Whether the process can use what its job was given: all of the GPUs, and memory on them.
#include <fmt/format.h>

#include "base/catalogue.h"
#include "commands/doctor/examination.h"
#include "known/vendors/nvidia.h"

namespace gpushim::cli {
namespace {

// A GPU counts as full when it has less than this free, and also less than 5% of its memory.
constexpr uint64_t kLeastUsefulMemory = uint64_t{2} << 30;

bool is_full(const GpuLoad& load) {
  return load.memory_total > 0 && load.memory_free < std::min(kLeastUsefulMemory, load.memory_total / 20);
}

// Some of AMD's cards have no UUID, and MIG instances share their card's bus id.
const Gpu* gpu_of(const Machine& machine, const DriverDevice& device) {
  for (const Gpu& gpu : machine.gpus) {
    if (gpu.full_uuid().view() == device.uuid ||
        (!gpu.is_mig && !gpu.bus_id.empty() && gpu.bus_id.view() == device.bus_id))
      return &gpu;
  }
  return nullptr;
}

// In the order of the process's devices. Where the driver's library is missing, as AMD's may be, the kernel's
// listing stands in.
std::vector<GpuLoad> loads_in_sight(const Examination& e) {
  std::vector<GpuLoad> loads;
  if (!e.driver) return loads;
  for (const DriverDevice& device : e.driver->devices) {
    const Gpu* gpu = gpu_of(e.machine, device);
    loads.push_back(gpu != nullptr ? e.monitor->load(arena(), *gpu) : GpuLoad());
  }
  if (e.driver->load_error.empty() || e.context().vendor == &nvidia::kVendor) return loads;
  for (const Gpu& gpu : e.machine.gpus) loads.push_back(e.monitor->load(arena(), gpu));
  return loads;
}

void check_memory(const Examination& e, Findings& findings) {
  const std::vector<GpuLoad> loads = loads_in_sight(e);
  if (loads.empty()) return;
  const std::string first =
      fmt::format("{} of {} MiB in use", loads[0].memory_used >> 20, loads[0].memory_total >> 20);
  const Settings& settings = e.preview.facts.settings;
  if (std::ranges::all_of(loads, is_full)) {
    findings.add(
        {Severity::problem, "gpu-memory-full", "the memory of every GPU here is full; the first has " + first,
         "Programs fail with 'out of memory', or say that all devices are busy or unavailable.",
         "gpushim status   # shows whose it is; 'gpushim run --min-free 8G -- PROGRAM' waits for room"});
  } else if (is_full(loads[0])) {
    findings.add({Severity::warning, "gpu-memory-full", "the memory of device 0 is full, with " + first,
                  "A program that takes the first GPU fails with 'out of memory', although another has room.",
                  "gpushim run -- PROGRAM"});
  } else if (std::ranges::all_of(loads, [](const GpuLoad& load) { return load.memory_total == 0; })) {
    const bool is_needed = settings.get<uint64_t>(Setting::min_free) > 0;
    findings.add(
        {is_needed ? Severity::problem : Severity::note, std::string(msg::kMemoryUnknown.code),
         "the GPUs here do not report their memory, so --min-free cannot work",
         "Those that share the CPU's memory report none, and neither does a node whose NVML is missing.",
         "gpushim run --memory 10G -- PROGRAM   # divides the total that CUDA gives"});
  }
}

struct GivenGpus {
  int gpus = 0;
  std::string source;
};

// How many GPUs Slurm says it has given the job on this node, or else how many a container's runtime has.
GivenGpus count_given_gpus(const Environment& environment, const Vendor& vendor) {
  GivenGpus given{parse_int(environment["SLURM_GPUS_ON_NODE"]).value_or(0), "SLURM_GPUS_ON_NODE"};
  const string_view containers = vendor.container_variable;
  if (const string_view list = environment[containers]; given.gpus == 0 && has_part(list, ","))
    given = {count_entries(list), std::string(containers)};
  return given;
}

void check_count(const Examination& e, Findings& findings) {
  const int seen = static_cast<int>(e.visible_gpus());
  if (seen == 0 || findings.has_problem()) return;
  const Value list = e.context().vendor->list_in(arena(), e.context()).text;
  const int offered = list ? count_entries(*list) : count_of(e.machine.gpus);
  if (e.machine.has_instances() && seen < offered && !findings.has(msg::kListCutShort.code)) {
    findings.add(
        {Severity::warning, std::string(msg::kOneMigInstance.code),
         fmt::format("this process was given {} GPUs or MIG instances, but CUDA shows it {}", offered, seen),
         "Beside a MIG instance, this driver shows a process fewer devices than it has.",
         "gpushim exec -- mpirun ...   # or any other way to start a process for each instance"});
    return;
  }

  // Ranks divide what their job has, and so do leases.
  const Facts& facts = e.preview.facts;
  if ((e.rank && e.rank->size != 1) || facts.plan.saved) return;
  const GivenGpus given = count_given_gpus(e.environment(), *e.context().vendor);
  const int bound = e.preview.assignment.is_assigned() && library_is_loaded()
                        ? count_entries(e.preview.effects.visible)
                        : seen;
  if (seen < given.gpus) {
    findings.add(
        {Severity::warning, "given-more-than-seen",
         fmt::format("the job was given {} GPUs here ({}), but this process sees {}", given.gpus,
                     given.source, seen),
         "The others stand idle. A script may have narrowed the list, or a container may lack their "
         "device files.",
         list ? fmt::format("stop setting {}", e.context().vendor->list_variable)
              : fmt::format("{}   # here, and outside any container", e.context().vendor->listing_command)});
  } else if (bound < given.gpus && !facts.settings.set_by_user(Setting::gpus)) {
    findings.add(
        {Severity::warning, "given-more-than-seen",
         fmt::format("the job was given {} GPUs here ({}), but gpushim would show this process {}",
                     given.gpus, given.source, bound),
         "A process that has no rank leases one GPU, so the others stand idle unless it has siblings.",
         "export GPUSHIM_GPUS=all"});
  }
}

}  // namespace

void check_capacity(const Examination& examination, Findings& findings) {
  check_count(examination, findings);
  check_memory(examination, findings);
}

}  // namespace gpushim::cli
