#include "sim/blueprint.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <charconv>
#include <random>
#include <stdexcept>

namespace sim {
namespace {

struct Model {
  std::string_view key;
  std::string_view name;
  int speed;
  uint64_t memory_mib;
};
constexpr Model kModels[] = {{"h100", "H100", 90, 81920},
                             {"a100", "A100", 80, 40960},
                             {"t4", "T4", 75, 15360},
                             {"v100", "V100", 70, 32768}};

struct Cpus {
  int sockets;
  int numa_nodes;
  int cores_per_numa;
  int threads_per_core = 2;
  bool threads_are_adjacent = false;  // otherwise each core's first thread is numbered before any second one
};

struct Preset {
  std::string_view name;
  Cpus cpus;
  std::vector<int> gpu_numa;  // ids
  int numa_id_step = 1;
  int numa_nodes_without_cpus = 0;
  std::string_view cpus_for_jobs = {};  // where the site keeps some for the system
  std::vector<Nic> nics = {};
  int gpus_per_switch = 1;
  bool has_slingshot = false;
  bool is_amds = false;
};

const Preset& preset_named(const std::string& name) {
  static const Preset presets[] = {
      {.name = "polaris", .cpus = {1, 4, 8}, .gpu_numa = {3, 2, 1, 0}, .has_slingshot = true},
      {.name = "dgx-a100",
       .cpus = {2, 8, 16},
       .gpu_numa = {3, 3, 1, 1, 7, 7, 5, 5},
       // The two in the middle are for storage.
       .nics = {{0}, {1}, {2}, {3}, {0, false}, {0, false}, {4}, {5}, {6}, {7}},
       .gpus_per_switch = 2},
      {.name = "lassen",
       .cpus = {2, 2, 22, 4, true},
       .gpu_numa = {0, 0, 8, 8},
       .numa_id_step = 8,
       .cpus_for_jobs = "8-87,96-175",
       .nics = {{0, false}, {2, false}}},
      {.name = "frontier",
       .cpus = {1, 4, 16},
       .gpu_numa = {3, 3, 1, 1, 0, 0, 2, 2},
       .gpus_per_switch = 2,
       .has_slingshot = true,
       .is_amds = true},
      {.name = "gh200",
       .cpus = {4, 4, 72, 1},
       .gpu_numa = {0, 1, 2, 3},
       .numa_nodes_without_cpus = 32,
       .has_slingshot = true}};
  for (const Preset& preset : presets) {
    if (preset.name == name) return preset;
  }
  throw std::runtime_error(
      fmt::format("--node '{}' is not known; use dgx-a100, frontier, gh200, lassen or polaris", name));
}

const Model& model_named(const std::string& key) {
  for (const Model& model : kModels) {
    if (model.key == key) return model;
  }
  throw std::runtime_error(fmt::format("--models '{}' is not known; use h100, a100, t4 or v100", key));
}

// The same for the same node name, so that separate commands can share one node's leases.
std::string make_uuid(std::string_view kind, const std::string& seed) {
  std::seed_seq sequence(seed.begin(), seed.end());
  uint32_t words[4];
  sequence.generate(std::begin(words), std::end(words));
  return fmt::format("{}-{:08x}-{:04x}-{:04x}-{:04x}-{:04x}{:08x}", kind, words[0], words[1] >> 16,
                     words[1] & 0xffff, words[2] >> 16, words[2] & 0xffff, words[3]);
}

// "1:3" as numbers, the first of which is a GPU.
std::vector<int> split_numbers(std::string_view flag, const std::string& text, size_t most,
                               std::string_view form, size_t gpus) {
  std::vector<int> numbers;
  bool good = true;
  for (size_t start = 0; good && start <= text.size();) {
    const size_t end = std::min(text.find(':', start), text.size());
    int number = -1;
    good = std::from_chars(text.data() + start, text.data() + end, number).ptr == text.data() + end &&
           number >= 0;
    numbers.push_back(number);
    start = end + 1;
  }
  if (!good || numbers.size() < 2 || numbers.size() > most || numbers[0] >= static_cast<int>(gpus)) {
    throw std::runtime_error(
        fmt::format("{} '{}' is not valid; use {}, with a GPU from 0 to {}", flag, text, form, gpus - 1));
  }
  return numbers;
}

void pretend_cpus(Blueprint& blueprint, const Cpus& cpus) {
  const int cores = cpus.numa_nodes * cpus.cores_per_numa;
  blueprint.numa_nodes.resize(cpus.numa_nodes);
  for (int core = 0; core < cores; ++core) {
    NumaNode& numa = blueprint.numa_nodes[core / cpus.cores_per_numa];
    numa.id = core / cpus.cores_per_numa;
    numa.socket = core * cpus.sockets / cores;
    std::vector<int>& threads = numa.cores.emplace_back(cpus.threads_per_core);
    for (int thread = 0; thread < cpus.threads_per_core; ++thread)
      threads[thread] =
          cpus.threads_are_adjacent ? core * cpus.threads_per_core + thread : thread * cores + core;
  }
  blueprint.pretended_cpus = fmt::format("0-{}", cpus.threads_per_core * cores - 1);
}

void pretend_preset(Blueprint& blueprint, const Preset& preset) {
  pretend_cpus(blueprint, preset.cpus);
  for (NumaNode& numa : blueprint.numa_nodes) numa.id *= preset.numa_id_step;
  for (int added = 0; added < preset.numa_nodes_without_cpus; ++added)
    blueprint.numa_nodes.push_back({.id = blueprint.numa_nodes.back().id + 1, .socket = -1, .cores = {}});
  if (!preset.cpus_for_jobs.empty()) blueprint.pretended_cpus = preset.cpus_for_jobs;
  blueprint.nics = preset.nics;
  blueprint.gpus_are_numa_nodes = preset.numa_nodes_without_cpus > 0;
  blueprint.is_amds = preset.is_amds;
  blueprint.gpus_per_switch = preset.gpus_per_switch;
  blueprint.description.slingshot |= preset.has_slingshot;
}

// With this machine's own CPUs, a launcher's pinning and gpushim's are real.
void divide_real_cpus(Blueprint& blueprint, int numa_nodes) {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof allowed, &allowed);
  const int count = CPU_COUNT(&allowed);
  if (count < numa_nodes) return pretend_cpus(blueprint, {numa_nodes, numa_nodes, 4});
  blueprint.numa_nodes.resize(numa_nodes);
  for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const int numa = seen++ * numa_nodes / count;
    blueprint.numa_nodes[numa].id = numa;
    blueprint.numa_nodes[numa].socket = numa;
    blueprint.numa_nodes[numa].cores.push_back({cpu});
  }
}

std::vector<int> lay_out_numa(Blueprint& blueprint) {
  const Description& wanted = blueprint.description;
  if (!wanted.node.empty()) {
    const Preset& preset = preset_named(wanted.node);
    pretend_preset(blueprint, preset);
    return preset.gpu_numa;
  }
  const int gpus = wanted.gpus > 0            ? wanted.gpus
                   : wanted.models.size() > 1 ? static_cast<int>(wanted.models.size())
                   : wanted.jetson            ? 1
                                              : 4;
  const int numa_nodes = std::max(1, wanted.numa);
  divide_real_cpus(blueprint, numa_nodes);
  std::vector<int> gpu_numa(gpus);
  for (int gpu = 0; gpu < gpus; ++gpu) gpu_numa[gpu] = gpu * numa_nodes / gpus;
  return gpu_numa;
}

void add_use(const Description& wanted, Machine& machine) {
  const size_t gpus = machine.cards.size();
  for (const std::string& text : wanted.mig) {
    const auto numbers = split_numbers("--mig", text, 2, "GPU:INSTANCES", gpus);
    if (numbers[1] > 7)
      throw std::runtime_error(fmt::format("--mig '{}' is not valid; a GPU has 0 to 7 instances", text));
    Card& card = machine.cards[numbers[0]];
    card.instances.clear();
    if (numbers[1] == 0) card.state = "mig";
    for (int i = 0; i < numbers[1]; ++i)
      card.instances.push_back({make_uuid("MIG", fmt::format("{}/{}", card.uuid, i)), 7 + i});
  }
  for (const std::string& text : wanted.used) {
    const auto numbers = split_numbers("--used", text, 2, "GPU:MIB", gpus);
    machine.cards[numbers[0]].other_memory_mib = numbers[1];
  }
  for (const std::string& text : wanted.busy) {
    const auto numbers = split_numbers("--busy", text, 3, "GPU:MIB or GPU:MIB:PID", gpus);
    const Card& card = machine.cards[numbers[0]];
    constexpr int kBeyondAnyPid = 5'000'000;
    const int pid =
        numbers.size() > 2 ? numbers[2] : kBeyondAnyPid + static_cast<int>(machine.processes.size());
    machine.processes.push_back({card.instances.empty() ? card.uuid : card.instances[0].uuid, pid,
                                 static_cast<uint64_t>(numbers[1]), 90});
  }
}

Card& card_named(Machine& machine, std::string_view flag, int gpu) {
  const int gpus = static_cast<int>(machine.cards.size());
  if (gpu < 0 || gpu >= gpus)
    throw std::runtime_error(fmt::format("{} {} is not valid; use a GPU from 0 to {}", flag, gpu, gpus - 1));
  return machine.cards[gpu];
}

void add_nics(const Description& wanted, Blueprint& blueprint) {
  if (!wanted.nics.empty()) blueprint.nics.clear();
  for (const std::string& text : wanted.nics) {
    const bool is_down = text.ends_with(":down");
    const char* const end = text.data() + (is_down ? text.rfind(':') : text.size());
    int gpu = -1;
    if (std::from_chars(text.data(), end, gpu).ptr != end)
      throw std::runtime_error(fmt::format("--nics '{}' is not valid; use GPU or GPU:down", text));
    card_named(blueprint.machine, "--nics", gpu);
    blueprint.nics.push_back({gpu, true, !is_down});
  }
}

void check_fits_amd(const Description& wanted) {
  const bool has_nvidias = !wanted.models.empty() || !wanted.mig.empty() || !wanted.dead.empty() ||
                           !wanted.lost.empty() || !wanted.excluded.empty() || !wanted.mps.empty() ||
                           !wanted.cuda_order.empty() || wanted.fault != "none" || wanted.exclusive ||
                           wanted.wsl || wanted.cold || wanted.jetson;
  if (has_nvidias)
    throw std::runtime_error(
        fmt::format("--node {} has AMD's GPUs; of the flags for GPUs it takes only --used, --busy and --deny",
                    wanted.node));
}

void add_faults(const Description& wanted, Machine& machine) {
  for (Card& card : machine.cards) {
    if (!wanted.mps.empty()) card.state = "unserved";
  }
  for (const int gpu : wanted.mps) card_named(machine, "--mps", gpu).state = "good";
  for (const int gpu : wanted.deny) card_named(machine, "--deny", gpu);
  for (const int gpu : wanted.dead) card_named(machine, "--dead", gpu).state = "dead";
  for (const int gpu : wanted.lost) card_named(machine, "--lost", gpu).state = "lost";
  for (const int gpu : wanted.excluded) card_named(machine, "--excluded", gpu).state = "excluded";
  int lead = static_cast<int>(wanted.cuda_order.size());
  for (const int gpu : wanted.cuda_order) card_named(machine, "--cuda-order", gpu).speed += lead--;
}

}  // namespace

Blueprint draw_up(const Description& description) {
  Blueprint blueprint{description, {}, {}};
  Machine& machine = blueprint.machine;
  machine.cuda_version = description.cuda_version;
  machine.exclusive = description.exclusive;
  machine.fault = description.fault;
  machine.is_jetson = description.jetson;
  const std::vector<int> gpu_numa = lay_out_numa(blueprint);
  const int count = static_cast<int>(gpu_numa.size());
  for (int gpu = 0; gpu < count; ++gpu) {
    const Model& model = model_named(
        description.models.empty() ? "a100" : description.models[gpu % description.models.size()]);
    Card card;
    card.uuid = make_uuid("GPU", fmt::format("{}/{}", description.name, gpu));
    card.model = fmt::format("Simulated {}", model.name);
    card.bus = 7 + gpu * (240 / count);
    card.minor = (gpu + count / 2) % count;  // on real nodes too, minors need not follow the bus
    card.numa = gpu_numa[gpu];
    card.speed = model.speed;
    card.memory_mib = model.memory_mib;
    machine.cards.push_back(card);
  }
  if (blueprint.is_amds) check_fits_amd(description);
  add_faults(description, machine);
  add_use(description, machine);
  add_nics(description, blueprint);
  return blueprint;
}

}  // namespace sim
