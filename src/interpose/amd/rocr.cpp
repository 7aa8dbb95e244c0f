#include "interpose/amd/rocr.h"

#include <dlfcn.h>

#include <atomic>

#include "base/loader.h"
#include "interpose/host/definitions.h"
#include "interpose/host/guards.h"
#include "interpose/host/real_dlsym.h"
#include "interpose/host/snapshot.h"
#include "node/amd/discovery.h"

namespace gpushim::amd {
namespace {

constexpr uint32_t kGpuDevice = 1;
enum AgentInfo { device_type = 17, location_id = 0xa006, domain = 0xa00f, uuid = 0xa011, kernel_id = 0xa112 };

std::atomic<const Span<GpuAgent>*> latest_agents;

Status add_pool(MemoryPool pool, void* pools) {
  static_cast<List<MemoryPool>*>(pools)->push(pool);
  return kSuccess;
}

}  // namespace

Rocr::Rocr(const void* function) {
  const QuietLookups quiet;
  void* library = has_prefix(library_name(function), kRocrFile)
                      ? library_at(function)
                      : dlopen(kRocrLibrary, RTLD_LAZY | RTLD_NOLOAD);
  is_complete_ = library != nullptr && loader::resolve(library, "hsa_system_get_info", system_info_) &&
                 loader::resolve(library, "hsa_iterate_agents", for_each_agent_) &&
                 loader::resolve(library, "hsa_amd_agent_iterate_memory_pools", for_each_pool_) &&
                 loader::resolve(library, "hsa_agent_get_info", agent_info_);
}

bool Rocr::is_running() const {
  uint16_t major_version = 0;
  return is_complete_ && system_info_(0, &major_version) == kSuccess;
}

struct Rocr::Survey {
  const Rocr& rocr;
  Arena& arena;
  List<GpuAgent> agents;
};

std::optional<List<GpuAgent>> Rocr::list_gpus(Arena& arena) const {
  Survey survey{*this, arena, List<GpuAgent>(arena)};
  if (!is_complete_ || for_each_agent_(add_agent, &survey) != kSuccess) return {};
  return survey.agents;
}

Status Rocr::add_agent(Agent agent, void* data) {
  Survey& survey = *static_cast<Survey*>(data);
  Status status = kSuccess;
  const auto ask = [&](AgentInfo what, void* answer) {
    status |= survey.rocr.agent_info_(agent, what, answer);
  };
  uint32_t type = 0;
  ask(AgentInfo::device_type, &type);
  if (type != kGpuDevice) return status;
  uint32_t pci_domain = 0;
  uint32_t location = 0;
  char id[24] = {};
  Gpu gpu;
  ask(AgentInfo::domain, &pci_domain);
  ask(AgentInfo::location_id, &location);
  ask(AgentInfo::kernel_id, &gpu.kernel_id);
  ask(AgentInfo::uuid, id);
  gpu.driver_ordinal = count_of(survey.agents);
  gpu.unique_id = parse_number(skip(id, 4), 16).value_or(0);
  gpu.uuid = uuid_at(pci_domain, location, gpu.kernel_id);
  gpu.bus_id = bus_id_at(pci_domain, location);
  List<MemoryPool> pools(survey.arena);
  status |= survey.rocr.for_each_pool_(agent, add_pool, &pools);
  survey.agents.push({agent, gpu, pools});
  return status;
}

void remember_agents(Span<GpuAgent> agents) {
  const session::Lock lock;
  Arena& lasting = session::lasting_arena();
  const List<GpuAgent> copy(lasting, agents);
  for (GpuAgent& agent : copy) agent.pools = List<MemoryPool>(lasting, agent.pools);
  latest_agents = lasting.keep([&] { return Span<GpuAgent>(copy); });
}

Span<GpuAgent> running_agents() {
  const Span<GpuAgent>* agents = latest_agents;
  return agents != nullptr ? *agents : Span<GpuAgent>();
}

int device_of_pool(MemoryPool pool) {
  for (const GpuAgent& agent : running_agents()) {
    if (contains(agent.pools, pool)) return agent.device;
  }
  return -1;
}

}  // namespace gpushim::amd
