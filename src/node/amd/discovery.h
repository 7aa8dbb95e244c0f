// AMD's GPUs as its kernel driver, KFD, lists them in sysfs. No GPU is opened. `root` stands before /sys and
// /dev.
#pragma once

#include "base/gpu.h"

namespace gpushim::amd {

struct Listing {
  Span<Gpu> gpus = {};  // those that this process can open, in bus order
  int unreachable = 0;
  int denied = 0;              // those of them that have a device file
  string_view forbidden = {};  // a device file whose mode shuts this user out. ROCr then fails altogether.
  // Whether one of `gpus` is larger than a display GPU, such as the one in a processor.
  bool has_compute_card = false;

  bool is_empty() const { return gpus.empty() && unreachable == 0; }
};

// On a node without that driver, it costs one system call.
Listing list_gpus(Arena& arena, string_view root);

// The id under which leases know a GPU. The arguments are the kernel's, which ROCr reports too.
Uuid uuid_at(uint32_t domain, uint32_t location, uint32_t kernel_id);
BusId bus_id_at(uint32_t domain, uint32_t location);

string_view path_of_node(Arena& arena, string_view root, int node);
// What ROCr can allocate on the GPU. That is less than its card has for a partition, and more for a
// processor's own GPU, which also takes the system's memory.
uint64_t memory_of(Arena& arena, string_view root, const Gpu& gpu);
// One of the files of its card's PCI device.
string_view card_attribute(Arena& arena, string_view root, const Gpu& gpu, string_view name);
// The number after `name` in the text of one of KFD's files of properties, or 0.
uint64_t property(string_view properties, string_view name);

}  // namespace gpushim::amd
