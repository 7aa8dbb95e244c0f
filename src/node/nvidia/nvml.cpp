#include "node/nvidia/nvml.h"

#include <nvml.h>

#include <algorithm>

#include "base/loader.h"
#include "base/sys.h"
#include "node/system/process.h"

namespace gpushim {

// The _v3 calls changed their record's size between driver releases; the _v2 ones never have.
using ProcessLister = nvmlReturn_t(nvmlDevice_t, unsigned*, nvmlProcessInfo_v2_t*);

struct Nvml::Api {
  decltype(&nvmlInit_v2) init;
  decltype(&nvmlShutdown) shutdown;
  decltype(&nvmlDeviceGetCount_v2) count;
  decltype(&nvmlDeviceGetHandleByIndex_v2) by_index;
  decltype(&nvmlDeviceGetHandleByUUID) by_uuid;
  decltype(&nvmlDeviceGetHandleByPciBusId_v2) by_bus_id;
  decltype(&nvmlDeviceGetUUID) uuid;
  decltype(&nvmlDeviceGetName) name;
  decltype(&nvmlDeviceGetPciInfo_v3) pci;
  decltype(&nvmlDeviceGetMinorNumber) minor;
  decltype(&nvmlDeviceGetMemoryInfo) memory;
  decltype(&nvmlDeviceGetUtilizationRates) utilization;
  decltype(&nvmlDeviceGetComputeMode) compute_mode;
  ProcessLister* compute_processes;
  ProcessLister* graphics_processes;
  ProcessLister* mps_processes;
  decltype(&nvmlDeviceGetProcessUtilization) process_samples;
  decltype(&nvmlDeviceGetNvLinkState) link_state;
  decltype(&nvmlDeviceGetNvLinkRemotePciInfo_v2) far_end;
  decltype(&nvmlDeviceGetNvLinkRemoteDeviceType) kind_of_far_end;
  decltype(&nvmlDeviceGetMigMode) mig_mode;
  decltype(&nvmlDeviceGetMaxMigDeviceCount) mig_count;
  decltype(&nvmlDeviceGetMigDeviceHandleByIndex) mig_by_index;
  decltype(&nvmlDeviceGetGpuInstanceId) gpu_instance;
  decltype(&nvmlDeviceGetComputeInstanceId) compute_instance;
};

namespace {

// Old drivers lack some functions.
template <typename Function, typename... Arguments>
bool ask(Function* function, Arguments... arguments) {
  return function != nullptr && function(arguments...) == NVML_SUCCESS;
}

template <typename Function>
Text<96> ask_text(Function* function, nvmlDevice_t device) {
  char text[96];
  return ask(function, device, text, unsigned{sizeof text}) ? Text<96>(text) : Text<96>();
}

template <typename Function>
int ask_number(Function* function, nvmlDevice_t device) {
  unsigned number = 0;
  return ask(function, device, &number) ? static_cast<int>(number) : -1;
}

BusId bus_id_in(const nvmlPciInfo_t& pci) {
  return ((BusId().hex(pci.domain, 4) << ':').hex(pci.bus, 2) << ':').hex(pci.device, 2) << ".0";
}

// Nothing if the driver keeps no such list.
std::optional<Span<GpuProcess>> ask_for_processes(Arena& arena, ProcessLister* list, nvmlDevice_t device) {
  if (list == nullptr) return {};
  // Most GPUs that are asked about are idle, so the first call only counts.
  unsigned count = 0;
  List<nvmlProcessInfo_v2_t> found(arena);
  nvmlReturn_t result = list(device, &count, nullptr);
  if (result == NVML_ERROR_INSUFFICIENT_SIZE) {
    found.resize(count + 16);  // more may start in between
    count = found.size();
    result = list(device, &count, found.begin());
  }
  if (result != NVML_SUCCESS && result != NVML_ERROR_INSUFFICIENT_SIZE) return {};
  List<GpuProcess> processes(arena);
  if (result == NVML_ERROR_INSUFFICIENT_SIZE) processes.push({0, 0});  // too many to list, so not idle
  for (unsigned i = 0; result == NVML_SUCCESS && i < count; ++i) {
    const bool has_memory =
        found[i].usedGpuMemory != static_cast<unsigned long long>(NVML_VALUE_NOT_AVAILABLE);
    processes.push({static_cast<int>(found[i].pid), has_memory ? found[i].usedGpuMemory : 0});
  }
  return processes;
}

Span<GpuProcess> list_processes(Arena& arena, ProcessLister* list, nvmlDevice_t device) {
  return ask_for_processes(arena, list, device).value_or(Span<GpuProcess>());
}

const Gpu* find_card(Span<Gpu> gpus, const Gpu& card) {
  for (const Gpu& gpu : gpus) {
    if (gpu.bus_id == card.bus_id || (!card.uuid.empty() && gpu.uuid == card.uuid)) return &gpu;
  }
  return nullptr;
}

bool is_mps_server(int pid) { return process_status(pid).name.view() == "nvidia-cuda-mps"; }

// Some of these hold a CUDA context for as long as the desktop runs. Names are cut as in /proc/PID/comm.
bool is_desktop(int pid) {
  return has_word(
      "X Xorg Xwayland gnome-shell gnome-remote-de kwin_x11 kwin_wayland plasmashell cinnamon sway Hyprland "
      "nxnode.bin",
      process_status(pid).name);
}

}  // namespace

// Jetsons give theirs without "GPU-".
Uuid uuid_of_nvml(string_view text) {
  const string_view digits = is_uuid(text) ? text : skip(text, 4);
  return Uuid(is_uuid(digits) ? digits : "");
}

bool Nvml::open(string_view root, const Environment& environment) {
  if (std::exchange(tried_, true)) return status_ == NVML_SUCCESS;
  root_ = arena_.concat(root);
  environment_ = environment;
  own_library_ = loader::own_library(arena_);
  void* library = loader::open("libnvidia-ml.so.1");
  Api* const functions = arena_.keep([] { return Api(); });
  if (library == nullptr || functions == nullptr) return false;
  api_ = functions;
  Api& api = *functions;
  loader::resolve(library, "nvmlInit_v2", api.init);
  loader::resolve(library, "nvmlShutdown", api.shutdown);
  loader::resolve(library, "nvmlDeviceGetCount_v2", api.count);
  loader::resolve(library, "nvmlDeviceGetHandleByIndex_v2", api.by_index);
  loader::resolve(library, "nvmlDeviceGetHandleByUUID", api.by_uuid);
  loader::resolve(library, "nvmlDeviceGetHandleByPciBusId_v2", api.by_bus_id);
  loader::resolve(library, "nvmlDeviceGetUUID", api.uuid);
  loader::resolve(library, "nvmlDeviceGetName", api.name);
  loader::resolve(library, "nvmlDeviceGetPciInfo_v3", api.pci);
  loader::resolve(library, "nvmlDeviceGetMinorNumber", api.minor);
  loader::resolve(library, "nvmlDeviceGetMemoryInfo", api.memory);
  loader::resolve(library, "nvmlDeviceGetUtilizationRates", api.utilization);
  loader::resolve(library, "nvmlDeviceGetComputeMode", api.compute_mode);
  loader::resolve(library, "nvmlDeviceGetComputeRunningProcesses_v2", api.compute_processes);
  loader::resolve(library, "nvmlDeviceGetGraphicsRunningProcesses_v2", api.graphics_processes);
  loader::resolve(library, "nvmlDeviceGetMPSComputeRunningProcesses_v2", api.mps_processes);
  loader::resolve(library, "nvmlDeviceGetProcessUtilization", api.process_samples);
  loader::resolve(library, "nvmlDeviceGetNvLinkState", api.link_state);
  loader::resolve(library, "nvmlDeviceGetNvLinkRemotePciInfo_v2", api.far_end);
  loader::resolve(library, "nvmlDeviceGetNvLinkRemoteDeviceType", api.kind_of_far_end);
  loader::resolve(library, "nvmlDeviceGetMigMode", api.mig_mode);
  loader::resolve(library, "nvmlDeviceGetMaxMigDeviceCount", api.mig_count);
  loader::resolve(library, "nvmlDeviceGetMigDeviceHandleByIndex", api.mig_by_index);
  loader::resolve(library, "nvmlDeviceGetGpuInstanceId", api.gpu_instance);
  loader::resolve(library, "nvmlDeviceGetComputeInstanceId", api.compute_instance);
  if (api.init != nullptr) status_ = api.init();
  return status_ == NVML_SUCCESS;
}

void Nvml::close() {
  if (status_ != NVML_SUCCESS) return;
  ask(api().shutdown);
  status_ = NVML_ERROR_UNINITIALIZED;
}

void Nvml::add_mig_instances(nvmlDevice_t card, const Gpu& parent, List<Gpu>& gpus) const {
  const int slots = ask_number(api().mig_count, card);
  for (int slot = 0; slot < slots; ++slot) {
    nvmlDevice_t device = nullptr;
    if (!ask(api().mig_by_index, card, slot, &device)) continue;
    Gpu instance = parent;
    instance.is_mig = true;
    instance.card_uuid = parent.uuid;
    instance.uuid = uuid_of_nvml(ask_text(api().uuid, device));
    instance.model = Text<64>(ask_text(api().name, device));
    instance.gpu_instance = ask_number(api().gpu_instance, device);
    instance.compute_instance = ask_number(api().compute_instance, device);
    if (instance.uuid.empty()) continue;
    gpus.push(instance);
    handles_.push({instance.uuid, instance.bus_id, device});
  }
}

int Nvml::count() const {
  unsigned cards = 0;
  return status_ == NVML_SUCCESS && ask(api().count, &cards) ? static_cast<int>(cards) : -1;
}

Gpu Nvml::describe_card(nvmlDevice_t card) const {
  Gpu gpu;
  gpu.minor = ask_number(api().minor, card);
  gpu.uuid = uuid_of_nvml(ask_text(api().uuid, card));
  gpu.model << ask_text(api().name, card);
  nvmlPciInfo_t pci{};
  if (ask(api().pci, card, &pci)) gpu.bus_id = bus_id_in(pci);
  return gpu;
}

bool Nvml::is_in_mig_mode(nvmlDevice_t card) const {
  unsigned mode = NVML_DEVICE_MIG_DISABLE;
  unsigned pending = 0;
  return ask(api().mig_mode, card, &mode, &pending) && mode == NVML_DEVICE_MIG_ENABLE;
}

void Nvml::list_gpus(Arena& arena, Machine& machine) const {
  const int counted = count();
  if (counted < 0 || (counted == 0 && machine.cards.empty())) return;
  List<Gpu> answering(arena);
  List<Gpu> gpus(arena);
  List<Gpu> unusable(arena);
  machine.mixed_models = machine.has_mig = false;
  handles_.clear();
  for (int i = 0; i < counted; ++i) {
    nvmlDevice_t device = nullptr;
    if (!ask(api().by_index, i, &device)) continue;
    Gpu card = describe_card(device);
    const Gpu* faulty = find_card(machine.unusable, card);
    if (faulty != nullptr && faulty->fault == GpuFault::excluded) continue;
    handles_.push({card.uuid, card.bus_id, device});
    card.index = count_of(answering);
    machine.mixed_models |= !answering.empty() && card.model != answering[0].model;
    answering.push(card);
    if (!is_in_mig_mode(device)) {
      gpus.push(card);
      continue;
    }
    machine.has_mig = true;
    const size_t before = gpus.size();
    add_mig_instances(device, card, gpus);
    card.fault = GpuFault::mig_without_instances;
    if (gpus.size() == before) unusable.push(card);
  }
  for (const Span<Gpu> known : {machine.cards, machine.unusable}) {
    for (Gpu card : known) {
      if (card.fault == GpuFault::none) card.fault = GpuFault::dead;
      if (find_card(answering, card) == nullptr) unusable.push(card);
    }
  }
  machine.gpus = gpus;
  machine.unusable = unusable;
  machine.listed = !gpus.empty();
  machine.is_surveyed = true;
}

const Nvml::Handle* Nvml::known_handle(const Gpu& gpu) const {
  for (const Handle& known : handles_) {
    if (known.uuid == gpu.uuid && known.bus_id == gpu.bus_id) return &known;
  }
  return nullptr;
}

// By UUID is the last resort, because NVML may have to ask every card as it searches.
nvmlDevice_t Nvml::ask_for_handle(const Gpu& gpu) const {
  nvmlDevice_t device = nullptr;
  const bool is_found = (!gpu.is_mig && ask(api().by_bus_id, gpu.bus_id.c_str(), &device)) ||
                        ask(api().by_uuid, gpu.full_uuid().c_str(), &device) ||
                        (gpu.bus_id.empty() && count() == 1 && ask(api().by_index, 0, &device));  // a Jetson
  if (!is_found) return nullptr;
  if (known_handle(gpu) == nullptr) handles_.push({gpu.uuid, gpu.bus_id, device});
  return device;
}

nvmlDevice_t Nvml::handle_of(const Gpu& gpu) const {
  if (status_ != NVML_SUCCESS) return nullptr;
  const Handle* known = known_handle(gpu);
  return known != nullptr ? known->device : ask_for_handle(gpu);
}

// Asking for a handle is what makes NVML try the card, so a known one will not do.
bool Nvml::is_usable(const Gpu& gpu) const {
  if (gpu.is_mig || count() < 0) return true;
  nvmlDevice_t device = ask_for_handle(gpu);
  return device != nullptr && !is_in_mig_mode(device);
}

void Nvml::allow_for_system(Arena& arena, const Gpu& gpu, GpuLoad& load) const {
  if (load.memory_used <= kMostMemoryOfIdleGpu) return;
  const auto exists = [](string_view path) { return sys::access(path.data(), F_OK) == 0; };
  // Under WSL2 nothing tells Windows's desktop from work, so only a card that is over half full counts as
  // used.
  if (exists(arena.concat(root_, "/dev/dxg"))) {
    load.has_process_list = false;
    load.most_kept_by_system = std::max(load.most_kept_by_system, load.memory_total / 2);
  }
  load.is_numa_node = exists(arena.concat(root_, "/proc/driver/nvidia/gpus/", gpu.bus_id, "/numa_status"));
  if (load.is_numa_node) load.most_kept_by_system = load.memory_total;
}

GpuLoad Nvml::load(Arena& arena, const Gpu& gpu) const {
  GpuLoad load;
  nvmlDevice_t device = handle_of(gpu);
  if (device == nullptr) return load;
  nvmlMemory_t memory{};
  nvmlUtilization_t utilization{};
  load.known = ask(api().memory, device, &memory);
  load.memory_used = memory.used;
  load.memory_free = memory.free;
  load.memory_total = memory.total;
  if (ask(api().utilization, device, &utilization)) load.utilization = static_cast<int>(utilization.gpu);

  const std::optional<Span<GpuProcess>> listed = ask_for_processes(arena, api().compute_processes, device);
  const Span<GpuProcess> computing = listed.value_or(Span<GpuProcess>());
  load.has_process_list = listed.has_value();
  allow_for_system(arena, gpu, load);
  List<GpuProcess> workers(arena);
  bool has_mps = false;
  for (const GpuProcess& process : computing) {
    const bool is_server = is_mps_server(process.pid);
    has_mps |= is_server;
    if (is_server || is_desktop(process.pid)) {
      load.memory_of_desktop += process.memory;
    } else {
      workers.push(process);
    }
  }
  for (const GpuProcess& client : list_processes(arena, has_mps ? api().mps_processes : nullptr, device)) {
    if (std::ranges::count(computing, client.pid, &GpuProcess::pid) == 0) workers.push(client);
  }
  load.processes = workers;
  if (load.memory_used <= kMostMemoryOfIdleGpu) return load;
  List<GpuProcess> drawing(arena);
  for (const GpuProcess& process : list_processes(arena, api().graphics_processes, device)) {
    if (std::ranges::count(computing, process.pid, &GpuProcess::pid) > 0) continue;
    load.memory_of_desktop += process.memory;
    drawing.push(process);
  }
  load.drawing = drawing;
  return load;
}

uint64_t Nvml::ask_driver_for_memory(const Gpu& gpu) const {
  if (!drivers_gpus_) drivers_gpus_ = ask_driver_for_gpus(arena_, own_library_, environment_, {}, false);
  const auto found = std::ranges::find(*drivers_gpus_, gpu.uuid, &DriversGpu::uuid);
  return found != drivers_gpus_->end() ? found->memory : 0;
}

// NVML has a sample for each process that has used the GPU lately, and says "not found" if none has.
std::optional<Span<int>> Nvml::recently_busy(Arena& arena, const Gpu& gpu) const {
  nvmlDevice_t device = api_ != nullptr && api().process_samples != nullptr ? handle_of(gpu) : nullptr;
  if (device == nullptr) return {};
  unsigned count = 0;
  List<nvmlProcessUtilizationSample_t> samples(arena);
  nvmlReturn_t result = api().process_samples(device, nullptr, &count, 0);
  if (result == NVML_ERROR_INSUFFICIENT_SIZE || (result == NVML_SUCCESS && count > 0)) {
    samples.resize(count + 16);  // more may start in between
    count = samples.size();
    result = api().process_samples(device, samples.begin(), &count, 0);
  }
  if (result != NVML_SUCCESS && result != NVML_ERROR_NOT_FOUND) return {};
  List<int> busy(arena);
  for (unsigned i = 0; result == NVML_SUCCESS && i < count; ++i) {
    const nvmlProcessUtilizationSample_t& sample = samples[i];
    const int pid = static_cast<int>(sample.pid);
    if (sample.smUtil + sample.memUtil + sample.encUtil + sample.decUtil > 0 && !is_desktop(pid))
      busy.push(pid);
  }
  return busy;
}

DirectLinks Nvml::links(Arena& arena, const Gpu& gpu) const {
  nvmlDevice_t device = api_ != nullptr && api().link_state != nullptr ? handle_of(gpu) : nullptr;
  List<BusId> peers(arena);
  int to_switches = 0;
  for (unsigned link = 0; device != nullptr && link < NVML_NVLINK_MAX_LINKS; ++link) {
    nvmlEnableState_t state = NVML_FEATURE_DISABLED;
    if (!ask(api().link_state, device, link, &state) || state != NVML_FEATURE_ENABLED) continue;
    nvmlIntNvLinkDeviceType_t kind = NVML_NVLINK_DEVICE_TYPE_UNKNOWN;
    nvmlPciInfo_t pci{};
    if (ask(api().kind_of_far_end, device, link, &kind) && kind == NVML_NVLINK_DEVICE_TYPE_SWITCH) {
      ++to_switches;
    } else if (ask(api().far_end, device, link, &pci)) {
      peers.push(bus_id_in(pci));
    }
  }
  return {peers, to_switches};
}

bool Nvml::is_exclusive(const Gpu& gpu) const {
  nvmlDevice_t device = handle_of(gpu);
  nvmlComputeMode_t mode = NVML_COMPUTEMODE_DEFAULT;
  return device != nullptr && ask(api().compute_mode, device, &mode) &&
         mode == NVML_COMPUTEMODE_EXCLUSIVE_PROCESS;
}

}  // namespace gpushim
