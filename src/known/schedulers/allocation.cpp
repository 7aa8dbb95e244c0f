#include "known/schedulers/allocation.h"

#include "base/catalogue.h"
#include "known/schedulers/slurm.h"
#include "model/index_ranges.h"
#include "model/vendor.h"

namespace gpushim {
namespace {

constexpr string_view kStepGpus = "SLURM_STEP_GPUS";
constexpr string_view kJobGpus = "SLURM_JOB_GPUS";

bool is_slurms(string_view variable) { return variable == kStepGpus || variable == kJobGpus; }

constexpr string_view kCondorGpus = "_CONDOR_AssignedGPUs";
// Grid Engine names the variable after the site's resource. These are the usual names.
constexpr string_view kGridEngineGpus = "SGE_HGR_gpu SGE_HGR_GPU SGE_HGR_gpus SGE_HGR_gpu_card";
// Torque's names a file, with lines such as "node1-gpu2".
constexpr string_view kTorqueGpus = "PBS_GPUFILE";

// The variable in which the job's scheduler states its GPUs. OpenPBS and Flux only write the driver's list.
string_view variable_of_scheduler(const Context& context) {
  const Environment& environment = context.environment;
  for (string_view names :
       {kStepGpus, kJobGpus, kCondorGpus, kGridEngineGpus, context.vendor->lsf_variable, kTorqueGpus}) {
    while (!names.empty()) {
      if (const string_view name = take_until(names, ' '); environment.has(name)) return name;
    }
  }
  return {};
}

string_view gpus_in_torques_file(Arena& arena, const Context& context) {
  const auto first_part = [](string_view host) { return take_until(host, '.'); };
  TextBuilder devices(arena);
  for (string_view rest = context.torque_gpus; !rest.empty();) {
    const string_view line = trim(take_until(rest, '\n'));
    const size_t end = line.rfind("-gpu");
    const bool is_here = end != string_view::npos &&
                         equals_ignoring_case(first_part(head(line, end)), first_part(context.host));
    // A GPU that the job's tasks share is listed for each of them.
    if (is_here && !has_word(devices, skip(line, end + 4), ',')) devices.separate(",") << skip(line, end + 4);
  }
  return devices;
}

// HTCondor writes "CUDA0, CUDA1" where it does not write UUIDs.
string_view as_devices(Arena& arena, const Context& context, string_view variable, string_view value) {
  if (variable == kTorqueGpus && !context.torque_gpus.empty())
    return arena.concat(gpus_in_torques_file(arena, context));
  if (variable != kCondorGpus) return value;
  TextBuilder devices(arena);
  while (!value.empty()) {
    const string_view entry = trim(take_until(value, ','));
    devices.separate(",") << (has_prefix(entry, "CUDA") ? skip(entry, 4) : entry);
  }
  return devices;
}

DeviceSelection select_from_machine(Arena& arena, const Machine& machine, string_view devices) {
  List<PoolEntry> all(arena);
  for (const Gpu& gpu : machine.gpus)
    all.push({gpu.full_uuid().empty() ? "" : arena.concat(gpu.full_uuid()), &gpu});
  return select_devices(arena, {.entries = all}, devices);
}

// Words such as `all` and `void`, and the names of CDI devices, are no list of GPUs and give none.
Allocation read_allocation(Arena& arena, const Context& context, string_view variable,
                           const Machine& machine) {
  const Environment& environment = context.environment;
  const string_view value = trim(environment[variable]);
  if (value.empty() || !machine.listed || machine.unreachable > 0) return {};
  // Slurm numbers MIG instances in an order of its own, and other nodes inherit the first node's list.
  if (is_slurms(variable) && machine.has_mig) return {};
  if (variable == kJobGpus && parse_int(environment["SLURM_NODEID"]).value_or(0) != 0) return {};
  const DeviceSelection selection =
      select_from_machine(arena, machine, as_devices(arena, context, variable, value));
  if (!selection.unknown.empty() || selection.positions.size() == machine.gpus.size()) return {};
  return {variable, value, selection.positions};
}

bool is_within(const Allocation& allocation, const Machine& machine, const PoolEntry& entry) {
  // Slurm writes the same numbers into both variables, whatever the driver takes them for.
  if (is_slurms(allocation.variable) && entry.gpu != nullptr && entry.gpu->kernel_node >= 0 &&
      is_among_devices({(Text<12>() << entry.gpu->driver_ordinal).view(), nullptr}, allocation.value))
    return true;
  if (is_slurms(allocation.variable) && parse_int(entry.spelling))
    return is_among_devices(entry, allocation.value);
  if (entry.gpu == nullptr || contains(allocation.gpus, entry.gpu - machine.gpus.data())) return true;
  // Slurm may count the device files, whose numbers need not follow the bus.
  return is_slurms(allocation.variable) && has_word(allocation.value, Text<12>() << entry.gpu->minor, ',');
}

}  // namespace

Allocation find_allocation(Arena& arena, const Context& context, const Machine& machine) {
  for (const string_view variable : {context.vendor->container_variable, variable_of_scheduler(context)}) {
    const Allocation allocation = read_allocation(arena, context, variable, machine);
    if (!allocation.gpus.empty()) return allocation;
  }
  return {};
}

bool states_allocation(const Context& context) { return !variable_of_scheduler(context).empty(); }

bool allocation_has_uuids(const Context& context) {
  return has_part(context.environment[context.vendor->container_variable], "-") ||
         has_uuids(context.environment[variable_of_scheduler(context)]);
}

Diagnostic check_allocation_is_read(Arena& arena, const Context& context, const Machine& machine,
                                    string_view chosen) {
  const string_view variable = variable_of_scheduler(context);
  // Where other GPUs are out of reach, the scheduler has confined the job.
  if (variable.empty() || is_slurms(variable) || machine.unreachable > 0 || machine.gpus.size() < 2)
    return {};
  const string_view value = trim(context.environment[variable]);
  const bool lists_whole_node = std::ranges::count(value, ' ') + 1 == count_of(machine.gpus);
  const DeviceSelection selection =
      select_from_machine(arena, machine, as_devices(arena, context, variable, value));
  if (lists_whole_node || (selection.unknown.empty() && !selection.positions.empty())) return {};
  return diagnose(arena, msg::kAllocationUnread, {variable, value, chosen, context.vendor->list_variable});
}

Diagnostic check_against_allocation(Arena& arena, const Context& context, const Machine& machine,
                                    Span<PoolEntry> entries) {
  const Environment& environment = context.environment;
  const string_view list_variable = context.vendor->list_variable;
  Allocation allocation = find_allocation(arena, context, machine);
  // Another step's GPU is still the job's own.
  if (allocation.variable == kStepGpus && environment.has(kJobGpus) &&
      environment.find("SLURM_NODEID").value_or("0") == "0")
    allocation = read_allocation(arena, context, kJobGpus, machine);
  for (const PoolEntry& entry : entries) {
    if (!allocation.gpus.empty() && !is_within(allocation, machine, entry))
      return diagnose(arena, msg::kOutsideAllocation,
                      {list_variable, entry.spelling, allocation.variable, allocation.value, list_variable});
  }
  return {};
}

string_view name_of_allocation(Arena& arena, const Context& context) {
  const Environment& environment = context.environment;
  // The tasks of an array are jobs of their own, which LSF and Grid Engine give one id. Outside an array, the
  // index is 0 or "undefined".
  const auto name_of_task = [&](string_view job, string_view index_variable) {
    const int index = parse_int(environment[index_variable]).value_or(0);
    return index > 0 ? arena.concat("job ", hash_text(job), '.', index)
                     : arena.concat("job ", hash_text(job));
  };
  // Flux gives a batch script no job id, only the address of the job's own instance.
  for (string_view rest = "FLUX_JOB_ID SLURM_JOB_ID PBS_JOBID LSB_JOBID FLUX_URI"; !rest.empty();) {
    const string_view variable = take_until(rest, ' ');
    const string_view job = environment[variable];
    if (!job.empty() && variable == "LSB_JOBID") return name_of_task(job, "LSB_JOBINDEX");
    if (!job.empty()) return arena.concat("job ", hash_text(job));
  }
  if (environment.has("SGE_ROOT") && environment.has("JOB_ID"))
    return name_of_task(environment["JOB_ID"], "SGE_TASK_ID");
  // A slot runs one job at a time.
  if (environment.has("_CONDOR_SLOT") || environment.has("_CONDOR_JOB_AD"))
    return arena.concat("job ",
                        hash_text(environment["_CONDOR_SLOT"], hash_text(environment["_CONDOR_JOB_AD"])));
  // NVIDIA's toolkit writes `void` into a container to which it has given GPUs. Images set `all` themselves.
  // Each container has a host name of its own, unless it was told to use the host's.
  const string_view given = environment[context.vendor->container_variable];
  const bool was_given_gpus =
      (!given.empty() && !has_word("all none", given)) || environment.has("KUBERNETES_SERVICE_HOST");
  return was_given_gpus ? arena.concat("container ", hash_text(context.host)) : "";
}

bool scheduler_shares_gpus(const Context& context) {
  const Environment& environment = context.environment;
  // LSF shares the GPUs that it gives unless a job asks otherwise, and then no other job comes there.
  return slurm::gave_parts_of_gpus(environment) ||
         (environment.has("LSB_JOBID") && environment.has(context.vendor->lsf_variable));
}

}  // namespace gpushim
