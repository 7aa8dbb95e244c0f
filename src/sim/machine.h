// The simulated node, as `gpushim simulate` writes it and the simulated libraries read it.
// Nothing in this directory shares code with the product, so that the two cannot share a mistake.
#pragma once

#include <pthread.h>

#include <cstdint>
#include <string>
#include <vector>

namespace sim {

constexpr const char* kRootVariable = "GPUSHIM_SIM_ROOT";
constexpr uint64_t kMebibyte = 1 << 20;

struct Instance {
  std::string uuid;  // MIG-...
  int gpu_instance = 0;
};

struct Card {
  std::string uuid;  // GPU-...
  std::string model;
  int bus = 0;
  int minor = 0;
  int numa = 0;
  int speed = 0;
  uint64_t memory_mib = 0;
  uint64_t other_memory_mib = 0;  // in use, but by no compute process
  std::vector<Instance> instances;
  // "good", or one of these, which CUDA does not list:
  //   dead      it failed to start, and NVML omits it too
  //   lost      cuInit fails for every process. NVML counts it, and gives no handle for it.
  //   excluded  the kernel module was told to leave it alone
  //   mig       it is in MIG mode, with no instances
  //   unserved  the MPS daemon was started without it
  std::string state = "good";

  std::string bus_id() const;
};

struct Process {
  std::string uuid;
  int pid = 0;
  uint64_t memory_mib = 0;
  int utilization = 0;
};

struct Machine {
  std::vector<Card> cards;  // in PCI order
  std::vector<Process> processes;
  int cuda_version = 13020;
  bool exclusive = false;
  bool is_jetson = false;
  // NVIDIA documents this from R570 on, but no driver has been seen to do it here. So no flag sets it: a test
  // adds the line "several-instances" to the node's file.
  bool shows_several_instances = false;
  std::string fault = "none";

  // Where drivers 535 and 595 differ, this says to follow 595.
  bool has_recent_driver() const { return cuda_version >= 13000; }
  std::string to_text() const;
  // The node under GPUSHIM_SIM_ROOT, with only the cards whose device files this process can open.
  static Machine load();
};

// The one T of this library, made at the first call. ThreadSanitizer cannot see the guard of a static.
template <typename T>
T& only() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static T* instance = nullptr;
  pthread_once(&once, [] { instance = new T; });
  return *instance;  // NOLINT(clang-analyzer-core.uninitialized.UndefReturn): set by pthread_once
}

bool can_open(const Card& card);
// A context makes its process a running process, for as long as it lives.
void log_context(const std::string& uuid);
// The described processes, read anew, and those with a context.
std::vector<Process> running_processes();

}  // namespace sim
