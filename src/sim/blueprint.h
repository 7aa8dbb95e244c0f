// Builds a simulated node from its description.
#pragma once

#include <filesystem>

#include "sim/machine.h"

namespace sim {

// The flags of `gpushim simulate`, as typed.
struct Description {
  std::string node;
  int gpus = 0;
  std::vector<std::string> models;
  int numa = 0;
  std::vector<std::string> mig;   // GPU:INSTANCES
  std::vector<std::string> used;  // GPU:MIB
  std::vector<std::string> busy;  // GPU:MIB[:PID]
  std::vector<std::string> nics;  // GPU[:down]
  std::vector<int> deny;
  std::vector<int> dead;
  std::vector<int> lost;
  std::vector<int> excluded;
  std::vector<int> mps;         // the GPUs that a daemon serves
  std::vector<int> cuda_order;  // of GPUs of one model
  std::string name = "node";
  std::string fault = "none";
  int cuda_version = Machine().cuda_version;
  bool exclusive = false;
  bool wsl = false;
  bool cold = false;
  bool jetson = false;
  bool slingshot = false;
  bool without_capabilities = false;
};

struct NumaNode {
  int id = 0;
  int socket = 0;                       // -1: memory without CPUs
  std::vector<std::vector<int>> cores;  // each with its hardware threads
};

// An InfiniBand adapter with one port.
struct Nic {
  int gpu = 0;            // it is on this GPU's PCI switch,
  bool is_beside = true;  // or else only under the same root
  bool is_active = true;
};

struct Blueprint {
  Description description;
  Machine machine;
  std::vector<NumaNode> numa_nodes;
  std::vector<Nic> nics = {};
  int gpus_per_switch = 1;
  bool gpus_are_numa_nodes = false;
  bool is_amds = false;             // then there are only the kernel's files, and no simulated runtime
  std::string pretended_cpus = {};  // "0-63" where the CPUs are not this machine's own
};

// Both throw std::runtime_error.
Blueprint draw_up(const Description& description);
void write_files(const Blueprint& blueprint, const std::filesystem::path& root);

}  // namespace sim
