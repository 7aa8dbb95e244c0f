// What is happening on the GPUs, as a vendor's management library reports it.
#pragma once

#include "base/gpu.h"

namespace gpushim {

struct GpuProcess {
  int pid;
  uint64_t memory;  // 0 where the monitor does not say
};

// A GPU on which nothing runs reports some hundreds of MiB as used, which are its driver's.
constexpr uint64_t kMostMemoryOfIdleGpu = uint64_t{1} << 30;

struct GpuLoad {
  bool known = false;
  uint64_t memory_used = 0;
  uint64_t memory_free = 0;
  uint64_t memory_total = 0;
  uint64_t memory_of_desktop = 0;  // of display servers, and of programs that only draw
  int utilization = -1;            // percent
  // Those that compute, without the desktop and the vendor's own. In a container, only the container's.
  Span<GpuProcess> processes = {};
  Span<GpuProcess> drawing = {};  // those that only draw; their memory is in `memory_of_desktop`
  bool has_process_list = true;
  // How much of the unlisted memory may be the driver's, the system's, or that of a desktop which is not
  // listed.
  uint64_t most_kept_by_system = kMostMemoryOfIdleGpu;
  bool is_numa_node = false;  // so the kernel keeps its caches there, and gives them up on demand

  // What neither the desktop nor a listed process has.
  uint64_t unlisted_memory() const {
    uint64_t listed = memory_of_desktop;
    for (const GpuProcess& process : processes) listed += process.memory;
    return memory_used - std::min(memory_used, listed);
  }
  // Memory shows work that no list of processes does.
  uint64_t unlisted_work() const {
    return unlisted_memory() - std::min(unlisted_memory(), most_kept_by_system);
  }
  bool has_work() const { return !processes.empty() || unlisted_work() > 0; }
};

// A GPU's own links to other GPUs, such as NVLink.
struct DirectLinks {
  Span<BusId> peers = {};  // the card at the far end of each link that leads to one
  int to_switches = 0;     // these reach every GPU that has such links too
};

// No call uses the dynamic loader, so they are safe under the library's lock. A monitor whose library has not
// been loaded, or does not work, takes every GPU to be usable and idle.
class Monitor {
 public:
  // False if the card does not answer now, or has been partitioned in a way that its listing did not show.
  virtual bool is_usable(const Gpu& gpu) const = 0;
  virtual GpuLoad load(Arena& arena, const Gpu& gpu) const = 0;
  // For a GPU whose load is not known: how much memory the driver gives programs there, or 0. It may take as
  // long as starting the driver does.
  virtual uint64_t ask_driver_for_memory(const Gpu& /*gpu*/) const { return 0; }
  // The processes that have computed during the monitor's recent samples. Nothing if it keeps none.
  virtual std::optional<Span<int>> recently_busy(Arena& arena, const Gpu& gpu) const = 0;
  virtual DirectLinks links(Arena& arena, const Gpu& gpu) const = 0;
  // Whether the GPU admits only one process at a time.
  virtual bool is_exclusive(const Gpu& gpu) const = 0;

 protected:
  ~Monitor() = default;
};

}  // namespace gpushim
