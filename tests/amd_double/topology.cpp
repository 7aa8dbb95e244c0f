// The double's side of /sys/class/kfd.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>

#include "driver.h"

namespace amd_double {
namespace {

const char* const kKfd = "/sys/class/kfd/kfd/";

std::string directory_of_process() { return kKfd + ("proc/" + std::to_string(getpid())); }

// A process that is killed leaves its files behind, which the kernel would not.
__attribute__((destructor)) void forget_process() {
  std::error_code ignored;
  std::filesystem::remove_all(directory_of_process(), ignored);
}

std::map<std::string, uint64_t> read_properties(const std::string& path) {
  std::ifstream file(path + "/properties");
  std::map<std::string, uint64_t> properties;
  for (std::string name; file >> name;) file >> properties[name];
  return properties;
}

struct Block {
  uint32_t gpu_id;
  uint64_t bytes;
};

std::mutex mutex;
// The runtime still frees memory after the destructors have run.
std::map<uint64_t, Block>& blocks() {
  static auto& by_handle = *new std::map<uint64_t, Block>;
  return by_handle;
}

uint64_t publish_total(uint32_t gpu_id) {
  uint64_t total = 0;
  for (const auto& [handle, block] : blocks()) total += block.gpu_id == gpu_id ? block.bytes : 0;
  std::ofstream(directory_of_process() + "/vram_" + std::to_string(gpu_id)) << total << '\n';
  return total;
}

}  // namespace

std::vector<Node> nodes() {
  std::vector<Node> found;
  for (int number = 1;; ++number) {
    const std::string directory = kKfd + ("topology/nodes/" + std::to_string(number));
    std::map<std::string, uint64_t> properties = read_properties(directory);
    if (properties.empty()) return found;
    uint32_t id = 0;
    std::ifstream(directory + "/gpu_id") >> id;
    found.push_back({id, static_cast<int>(properties["drm_render_minor"]),
                     static_cast<uint32_t>(properties["device_id"]),
                     read_properties(directory + "/mem_banks/0")["size_in_bytes"]});
  }
}

void add_memory(uint32_t gpu_id, uint64_t handle, uint64_t bytes) {
  // The runtime's own buffers are smaller, and it makes some on every GPU that it sees.
  constexpr uint64_t kLeastOfProgram = 32 << 20;
  if (bytes < kLeastOfProgram) return;
  const std::lock_guard lock(mutex);
  std::error_code ignored;
  std::filesystem::create_directory(directory_of_process(), ignored);
  blocks()[handle] = {gpu_id, bytes};
  if (publish_total(gpu_id) == bytes)
    std::ofstream("/dev/double/contexts", std::ios::app)
        << "memory " + std::to_string(gpu_id) + ' ' + std::to_string(getpid()) + '\n';
}

void remove_memory(uint64_t handle) {
  const std::lock_guard lock(mutex);
  if (const auto block = blocks().extract(handle)) publish_total(block.mapped().gpu_id);
}

uint64_t available_memory(uint32_t gpu_id) {
  uint64_t available = 0;
  for (const Node& node : nodes()) available += node.id == gpu_id ? node.memory : 0;
  for (const auto& process : std::filesystem::directory_iterator(kKfd + std::string("proc"))) {
    uint64_t used = 0;
    std::ifstream(process.path() / ("vram_" + std::to_string(gpu_id))) >> used;
    available -= std::min(available, used);
  }
  return available;
}

}  // namespace amd_double
