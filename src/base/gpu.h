// What a node has, as plain data: node/ fills it in, and decide/ chooses from it.
#pragma once

#include "base/topology.h"

namespace gpushim {

// The longest list of GPUs. Sixteen cards with seven MIG instances each make 112.
constexpr size_t kMaxGpus = 256;
// A whole GPU, in the units that shares are counted in. Divisible by 1 to 16, and by 100.
constexpr uint32_t kWholeGpu = 3'603'600;

// 8-4-4-4-12 lower-case hex digits, without "GPU-" or "MIG-". Empty when unknown.
using Uuid = Text<36>;

// "0000:07:00.0", in lower case.
using BusId = Text<16>;

bool is_uuid(string_view text);
Uuid uuid_from_bytes(const char (&bytes)[16]);

// Why the driver does not offer a card.
enum class GpuFault { none, dead, excluded, mig_without_instances, not_served_by_mps };

// A whole card or a MIG instance.
struct Gpu {
  int index = 0;  // nvidia-smi's or amd-smi's; a MIG instance has its card's
  int minor = -1;
  int driver_ordinal = -1;  // set once the driver has been asked for its own numbering
  int numa = -1;            // the id of its NUMA node, once the CPUs have been read
  GpuFault fault = GpuFault::none;
  bool is_mig = false;
  int gpu_instance = -1;
  int compute_instance = -1;
  // AMD's only. Its `uuid` is made up from its place on the bus, because not every GPU has an id of its own.
  int kernel_node = -1;
  uint32_t kernel_id = 0;
  uint64_t unique_id = 0;
  bool has_own_id = false;  // `unique_id` is neither 0 nor another GPU's too
  bool is_partition = false;
  bool is_spare = false;  // a processor's own small GPU beside larger ones, which is used only if it is named
  Uuid uuid;
  Uuid card_uuid;  // MIG instances only
  BusId bus_id;
  Text<64> model;
  string_view pci_path =
      {};  // once the NICs have been read: the bridges from the root to it, with slashes between

  Text<40> full_uuid() const;
};

// An MPS daemon numbers the GPUs that it serves from 0, and its clients' lists count in that way.
enum class MpsRole {
  numbers_gpus,  // so do this process's, if a daemon is running
  came_later,    // the numbers were written for a lease, when no daemon changed them
  ignored,       // the process will be no client of a daemon that is running now
};

// Which facts of the machine a binding needs. Each has a cost, so no others are read.
struct Needs {
  bool gpus = false;
  // Every GPU's UUID. Reading one takes the driver's global lock, and can wake the GPU.
  bool identity = false;
  bool survey = false;  // the monitor's word on every card, which takes milliseconds for each
  // These come from a helper process that starts the driver.
  bool driver_order = false;       // its numbering, where that is known to differ from nvidia-smi's
  string_view numbered_list = {};  // the pool's list, if it holds numbers. Under MIG each is asked about.
  bool verifies_numbers = false;   // ask about them on any node
  // Whether one process can see this whole list, although it has MIG instances. Empty stands for every GPU.
  std::optional<string_view> pool_to_show = {};
  bool pci_order = false;  // the order in which the integers of the list count
  bool mps_gpus = true;    // which GPUs an MPS daemon serves, also from a helper process
  MpsRole mps = MpsRole::numbers_gpus;
  bool load = false;  // what runs on each GPU
  bool cpus = false;
  bool nearness =
      false;  // the same without the cores, and only if some GPUs are nearer to some CPUs than others
  bool nics = false;
};

// An active InfiniBand or RoCE port.
struct NicPort {
  string_view name;      // as UCX writes it: "mlx5_0:1"
  string_view pci_path;  // like a GPU's
  int numa = -1;
  bool is_infiniband = false;  // or else Ethernet
};

struct Machine {
  Span<Gpu> gpus;       // those that this process can use, in PCI order
  Span<Gpu> cards;      // those that the kernel lists and this process may open. Only these need not work.
  Span<Gpu> unusable;   // each with its fault, as far as faults have been looked for
  bool listed = false;  // `gpus` is complete, though UUIDs may be missing
  bool is_surveyed = false;  // the monitor has been asked about every card
  bool mixed_models = false;
  bool has_mig = false;              // a card is in MIG mode, with or without instances
  bool may_hide_partitions = false;  // as in a container, where the kernel's listing cannot show MIG
  bool has_mps = false;              // a daemon listens where this process would look for one
  bool mps_running = false;          // and the numbers count in its way
  std::optional<Span<Uuid>> served_by_later_mps;  // under MpsRole::came_later, once the daemon has been asked
  bool driver_asked = false;
  bool shows_mig_pool = false;  // the answer to Needs::pool_to_show
  int unreachable = 0;          // cards that the kernel knows and this process cannot open
  int denied = 0;               // those of them that have a device file

  Span<NicPort> nic_ports;
  bool has_slingshot = false;
  Topology topology;
  Span<int> cpus;  // where this process may run

  bool identified() const;
  // Whether only the driver can say which GPU an integer in a list is.
  bool renumbers(bool pci_order) const { return mps_running || has_mig || (mixed_models && !pci_order); }
  bool has_fault(GpuFault fault) const;
  bool has_instances() const;
  const Gpu* find(string_view uuid) const;
};

}  // namespace gpushim
