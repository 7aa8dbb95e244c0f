// A node's description: its cards in the order in which the kernel finds them, as in
// "a100,t4:dead,h100:bus=0x80:mig=2". `scripts/double-node --help` explains every option.
#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "models.h"

namespace kernel_double {

constexpr const char* kKernelVersion = NVIDIA_MODULE_VERSION;
constexpr NvU32 kGpuMajor = 195;
constexpr NvU32 kControlMinor = 255;
constexpr NvU32 kCapabilityMajor = 510;
constexpr NvU32 kUvmMajor = 511;
constexpr NvU32 kNvLinksPerGpu = 12;
// The kernel calls a MIG instance's number its "swizzle id". Those of the smallest instances start here.
constexpr NvU32 kFirstInstance = 7;

struct Uuid {
  std::array<NvU8, NV_GPU_UUID_LEN> bytes{};
  std::string text;
};

// What the kernel tells NVML of a card's processes.
enum class ProcessList { whole, none, with_host_pids, without_memory };

struct Gpu {
  const Model* model = nullptr;
  NvU32 index = 0;  // its place in the description
  NvU32 bus = 0;
  NvU32 minor = 0;
  NvU32 mib = 0;
  NvU32 numa_node = 0;
  std::optional<NvU32> pci_switch;
  std::set<NvU32> linked;              // the indices of the cards at the other ends of its NVLinks
  std::optional<NvU32> mig_instances;  // none if MIG is off
  NV_STATUS start_status = NV_OK;
  bool is_denied = false;
  bool reports_memory = true;
  ProcessList process_list = ProcessList::whole;

  NvU32 id() const { return bus << 8; }
  Uuid uuid() const;
  Uuid instance_uuid(NvU32 instance) const;
  bool has_instance(NvU32 instance) const { return instance - kFirstInstance < mig_instances.value_or(0); }
};

struct Description {
  std::vector<Gpu> gpus;
  std::string error;  // names the bad value and the remedy; empty if all is well
};

Description parse_description(std::string_view text);

// The buses that a switch and the cards behind it take up. The switch itself has the first two.
struct BusRange {
  NvU32 first;
  NvU32 last;
};
BusRange buses_of_switch(const std::vector<Gpu>& gpus, NvU32 pci_switch);

}  // namespace kernel_double
