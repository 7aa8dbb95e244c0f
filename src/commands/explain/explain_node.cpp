// gpushim explain --ranks N
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "bind/directory_leases.h"
#include "commands/common/commands.h"
#include "commands/common/findings.h"
#include "commands/common/self.h"
#include "commands/explain/gpu_row.h"
#include "decide/choose/locality.h"
#include "decide/choose/nic_choice.h"
#include "decide/effects/collisions.h"
#include "node/node_reader.h"

namespace gpushim::cli {
namespace {

struct PlacedRank {
  int number;
  std::vector<GpuRow> gpus;
  Span<int> cpus;
  int first_device;
  string_view nic;  // the ports, or the variable that tells the MPI library to choose
};

struct NumaRow {
  int id;
  Span<int> cpus;
};

struct Picture {
  std::vector<NumaRow> numa_nodes;
  std::vector<GpuRow> gpus;
  Span<NicPort> nic_ports;
  std::vector<PlacedRank> ranks;
  bool spread = false;  // the ranks' CPUs are assumed, not set by gpushim
  Findings findings;

  bool is_far(const PlacedRank& rank, const GpuRow& gpu) const {
    const auto numa = std::find_if(numa_nodes.begin(), numa_nodes.end(),
                                   [&](const NumaRow& row) { return row.id == gpu.numa; });
    return numa != numa_nodes.end() && std::ranges::find_first_of(numa->cpus, rank.cpus) == numa->cpus.end();
  }
};

// A launch whose ranks all arrive together, spread evenly over the CPUs.
class ImaginedLaunch final : public PreviewedLeases {
 public:
  ImaginedLaunch(const NodeReader& node, const Machine& machine, int ranks) : PreviewedLeases(node) {
    for (int rank = 0; rank < ranks; ++rank) {
      cpus_.push_back(slice_of_cpus(arena(), machine.topology, machine.cpus, kWholeNode, rank, ranks));
      pinnings_.push_back({rank, describe_cpus(arena(), cpus_.back())});
    }
  }

  Span<int> cpus_of(int rank) const { return cpus_[rank]; }
  Rendezvous meet(Arena& /*arena*/, const Facts& /*facts*/, const Arrival& /*arrival*/) override {
    return {pinnings_};
  }

  LaunchGpus agree_on_gpus(Arena& scratch, const Facts& facts, const LaunchChooser& chooser) override {
    return preview_gpus(scratch, facts, chooser);
  }

 private:
  std::vector<Span<int>> cpus_;
  std::vector<Pinning> pinnings_;
};

// This process as a launcher would start it for one of its ranks, pinned to `cpus`.
Context context_of_rank(int rank, int ranks, Span<int> cpus) {
  List<const char*> entries(arena());
  entries.push(arena().concat("OMPI_COMM_WORLD_LOCAL_RANK=", rank).data());
  entries.push(arena().concat("OMPI_COMM_WORLD_LOCAL_SIZE=", ranks).data());
  entries.push("GPUSHIM_RANK_VAR=OMPI_COMM_WORLD_LOCAL_RANK");
  entries.push(arena().concat(kSimulatedCpusVariable, '=', describe_cpus(arena(), cpus)).data());
  current_environment().for_each("", [&](string_view name, string_view) {
    if (name != "GPUSHIM_RANK_VAR" && name != kAssignmentVariable) entries.push(name.data());
  });
  entries.push(nullptr);
  Context context = observe_self(Environment(entries.begin()));
  context.reports_identity = true;
  context.is_ambient = false;
  return context;
}

string_view nic_of(const Binding& preview) {
  const Change& nic = preview.assignment.nic;
  string_view value = preview.facts.context.environment[nic.name];  // the user's own stays
  if (preview.effects.saved.nic_digest != 0) value = nic.value.value_or("");
  return nic.name == kCrayNicPolicy ? arena().concat(nic.name, '=', value) : value;
}

// The line that the job would print once this rank and an earlier one had both started CUDA.
void add_collision(Picture& picture, const Binding& preview) {
  List<GpuUse> uses(arena());
  for (const PlacedRank& rank : picture.ranks) {
    for (const GpuRow& gpu : rank.gpus) uses.push({rank.number, gpu.spelling, true});
  }
  for (const GpuRow& gpu : picture.ranks.back().gpus)
    picture.findings.add_warning(
        describe_collision(arena(), preview.facts.context, preview.effects.saved,
                           {uses, gpu.spelling, gpu.spelling, count_of(picture.gpus)}));
}

Picture place_all(int ranks) {
  NodeReader node(arena());
  const Machine machine =
      node.read(arena(), observe_self(), {.gpus = true, .survey = true, .cpus = true, .nics = true});
  const Topology& topology = machine.topology;
  ImaginedLaunch launch(node, machine, ranks);
  const Binding first = work_out(context_of_rank(0, ranks, machine.cpus), node, launch);
  if (wants_lease(first.facts))
    throw Failure(
        "--ranks shows the rank policy, and the policy here is 'lock'; 'explain --lock' shows the lease, and "
        "'explain --ranks N --policy rank --devices LIST --gpus split' how ranks divide it");
  if (first.assignment.outcome == Outcome::left_alone && !first.assignment.hides_gpus)
    throw Failure(fmt::format("no rank would be placed: {}", first.assignment.reason), kExitProblem);

  Picture picture;
  picture.nic_ports = machine.nic_ports;
  for (int index = 0; index < count_of(topology.numa_nodes); ++index) {
    const Span<int> cpus = topology.cpus_of_numa(index).ids(arena());
    if (!cpus.empty()) picture.numa_nodes.push_back({topology.numa_nodes[index].id, cpus});
  }
  for (int position = 0; position < first.facts.pool.size(); ++position)
    picture.gpus.push_back(describe_gpu(first.facts, position));
  picture.spread = !first.facts.settings.binds_cpus() || first.facts.settings.map() == Map::closest;

  for (int number = 0; number < ranks; ++number) {
    const Span<int> pinned = picture.spread ? launch.cpus_of(number) : machine.cpus;
    const Binding preview = work_out(context_of_rank(number, ranks, pinned), node, launch);
    const Assignment& assignment = preview.assignment;
    picture.findings.add_from(preview);
    PlacedRank& rank =
        picture.ranks.emplace_back(PlacedRank{number,
                                              {},
                                              assignment.cpus.empty() ? pinned : assignment.cpus,
                                              preview.effects.first_device,
                                              nic_of(preview)});
    for (const int position : assignment.positions)
      rank.gpus.push_back(describe_gpu(preview.facts, position));
    add_collision(picture, preview);
  }
  return picture;
}

Json to_json(const Picture& picture) {
  Json numa_nodes = Json::array();
  for (const NumaRow& numa : picture.numa_nodes)
    numa_nodes.push_back({{"id", numa.id}, {"cpus", describe_cpus(arena(), numa.cpus)}});
  Json gpus = Json::array();
  for (const GpuRow& gpu : picture.gpus) gpus.push_back(gpu.to_json(-1));
  Json nics = Json::array();
  for (const NicPort& port : picture.nic_ports)
    nics.push_back({{"port", port.name}, {"numa", number_or_null(port.numa)}});
  Json ranks = Json::array();
  for (const PlacedRank& rank : picture.ranks) {
    Json own = Json::array();
    bool local = !rank.gpus.empty();
    for (const GpuRow& gpu : rank.gpus) {
      own.push_back(gpu.to_json(rank.first_device + count_of(own)));
      local &= !picture.is_far(rank, gpu);
    }
    ranks.push_back({{"rank", rank.number},
                     {"gpus", own},
                     {"cpus", describe_cpus(arena(), rank.cpus)},
                     {"nic", text_or_null(rank.nic)},
                     {"local", local}});
  }
  return {{"simulated", is_simulated()},
          {"numa_nodes", numa_nodes},
          {"gpus", gpus},
          {"nics", nics},
          {"ranks", ranks},
          {"findings", picture.findings.to_json()}};
}

std::string draw_gpu(const Picture& picture, const GpuRow& gpu, bool is_last) {
  std::string text = fmt::format(
      "{}-- {}  {}  {}\n", is_last ? '`' : '|', paint(Colour::bold, "GPU " + GpuRow::known(gpu.index)),
      gpu.bus_id,
      printable(has_prefix(gpu.uuid, "MIG") ? gpu.model + ' ' + gpu.uuid.substr(0, 12) : gpu.model));
  for (const PlacedRank& rank : picture.ranks) {
    if (std::none_of(rank.gpus.begin(), rank.gpus.end(),
                     [&](const GpuRow& own) { return own.spelling == gpu.spelling; }))
      continue;
    text += fmt::format("{}     {} on CPUs {}{}{}\n", is_last ? ' ' : '|',
                        paint(Colour::green, fmt::format("rank {}", rank.number)),
                        describe_cpus(arena(), rank.cpus),
                        picture.is_far(rank, gpu) ? paint(Colour::yellow, "  (another NUMA node)") : "",
                        rank.nic.empty() ? "" : ", through " + printable(rank.nic));
  }
  return text;
}

std::string to_text(const Picture& picture) {
  std::string text =
      fmt::format("{}{}: {} rank{}{}\n", process_label({}), is_simulated() ? " (simulated)" : "",
                  picture.ranks.size(), picture.ranks.size() == 1 ? "" : "s",
                  picture.spread ? ", which the launcher is taken to spread evenly over the CPUs" : "");
  std::vector<GpuRow> left = picture.gpus;
  const auto draw_group = [&](const std::string& title, auto belongs) {
    const auto end = std::stable_partition(left.begin(), left.end(), belongs);
    text += title + '\n';
    for (auto gpu = left.begin(); gpu != end; ++gpu) text += draw_gpu(picture, *gpu, gpu + 1 == end);
    left.erase(left.begin(), end);
  };
  for (const NumaRow& numa : picture.numa_nodes) {
    std::string ports;
    for (const NicPort& port : picture.nic_ports) {
      if (port.numa == numa.id) ports += (ports.empty() ? "  NICs " : ", ") + printable(port.name);
    }
    draw_group(fmt::format("{}  CPUs {}{}", paint(Colour::cyan, fmt::format("NUMA {}", numa.id)),
                           describe_cpus(arena(), numa.cpus), ports),
               [&](const GpuRow& gpu) { return gpu.numa == numa.id; });
  }
  if (!left.empty()) draw_group("NUMA node unknown", [](const GpuRow&) { return true; });
  return text + picture.findings.to_text();
}

}  // namespace

int run_explain_node(int ranks, bool json) {
  const Picture picture = place_all(ranks);
  json ? print_json(to_json(picture)) : print(to_text(picture));
  return picture.findings.has_problem() ? kExitProblem : 0;
}

}  // namespace gpushim::cli
