// What the double's parts offer each other.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace amd_double {

// A GPU of the node, as the files in sysfs describe it.
struct Node {
  uint32_t id;  // KFD's gpu_id
  int render_minor;
  uint32_t pci_device;
  uint64_t memory;
};
std::vector<Node> nodes();

// Memory that a process has on a GPU. It shows in sysfs, as the kernel's count does.
void add_memory(uint32_t gpu_id, uint64_t handle, uint64_t bytes);
void remove_memory(uint64_t handle);
// What no process has.
uint64_t available_memory(uint32_t gpu_id);

// These answer an ioctl, by its number. Calls that need no answer succeed.
void call_kfd(unsigned number, void* arguments);
void call_render_node(int minor, unsigned number, void* arguments);

}  // namespace amd_double
