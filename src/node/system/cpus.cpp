#include "node/system/cpus.h"

#include <linux/mempolicy.h>

#include "base/sys.h"

namespace gpushim {
namespace {

class TopologyReader {
 public:
  TopologyReader(Arena& arena, string_view root, bool with_cores)
      : arena_(arena),
        with_cores_(with_cores),
        directory_(sys::open(arena.concat(root, "/sys/devices/system").data(), O_PATH)),
        buffer_(arena),
        numa_nodes_(arena),
        cores_(arena),
        cpus_(arena) {
    buffer_.reserve(kLongestFile);
  }

  Topology read() {
    for (const int id : read_list("node/online")) {
      if (numa_nodes_.size() < kMaxNumaNodes) add_numa_node(id);
    }
    return {numa_nodes_, cores_, cpus_};
  }

 private:
  static constexpr size_t kLongestFile = 5 * kMaxCpus;  // a list that names each CPU by itself

  // Valid until the next call.
  string_view read_text(string_view prefix, int number = -1, string_view suffix = {}) {
    Text<96> path(prefix);
    if (number >= 0) path << number << suffix;
    return trim(sys::read_file(path.c_str(), {buffer_.begin(), kLongestFile}, directory_.get()));
  }

  Span<int> read_list(string_view prefix, int number = -1, string_view suffix = {}) {
    return CpuSet::from_list(read_text(prefix, number, suffix)).value_or(CpuSet()).ids(arena_);
  }

  void add_numa_node(int id) {
    Topology::NumaNode numa{id};
    string_view distances = read_text("node/node", id, "/distance");
    for (uint8_t& distance : numa.distance)
      distance = static_cast<uint8_t>(parse_int(take_until(distances, ' ')).value_or(255));
    const Span<int> cpus = read_list("node/node", id, "/cpulist");
    if (!cpus.empty())
      numa.socket = parse_int(read_text("cpu/cpu", cpus[0], "/topology/physical_package_id")).value_or(0);
    CpuSet added;
    for (const int cpu : cpus) {
      if (added.has(cpu)) continue;
      cpus_.push({cpu, count_of(cores_)});
      // This takes a file for each core, so without it every CPU counts as one.
      for (const int thread :
           with_cores_ ? read_list("cpu/cpu", cpu, "/topology/thread_siblings_list") : Span<int>()) {
        if (thread <= cpu || !contains(cpus, thread)) continue;
        added.add(thread);
        cpus_.push({thread, count_of(cores_)});
      }
      cores_.push({count_of(numa_nodes_)});
    }
    numa_nodes_.push(numa);
  }

  Arena& arena_;
  bool with_cores_;
  sys::Fd directory_;
  List<char> buffer_;
  List<Topology::NumaNode> numa_nodes_;
  List<Topology::Core> cores_;
  List<Topology::Cpu> cpus_;
};

}  // namespace

Topology read_topology(Arena& arena, string_view root, bool with_cores) {
  return TopologyReader(arena, root, with_cores).read();
}

CpuSet allowed_cpus() {
  CpuSet cpus;
  sys::call(SYS_sched_getaffinity, 0, sizeof cpus, &cpus);
  return cpus;
}

long move_to(Span<int> ids, int numa_id) {
  const CpuSet cpus(ids);
  if (const long error = sys::call(SYS_sched_setaffinity, 0, sizeof cpus, &cpus)) return error;
  const sys::Fd threads = sys::open("/proc/self/task", O_DIRECTORY);
  sys::Scratch arena;
  sys::Listing listing(arena, threads.get());
  while (const char* name = listing.next()) {
    if (const auto thread = parse_int(name)) sys::call(SYS_sched_setaffinity, *thread, sizeof cpus, &cpus);
  }
  if (numa_id < 0) return 0;
  // Containers often forbid this. The kernel's default, the memory beside the CPU, is then nearly the same.
  CpuSet nodes;
  nodes.add(numa_id);
  sys::call(SYS_set_mempolicy, MPOL_PREFERRED, &nodes, 1024);
  return 0;
}

}  // namespace gpushim
