// The little that gpushim needs of the HSA interface, so that it builds without ROCm, and the GPUs of a ROCr
// that is running.
#pragma once

#include "base/gpu.h"

namespace gpushim::amd {

using Status = int;
using Agent = uint64_t;
using MemoryPool = uint64_t;  // a region has the same handle
using AgentVisitor = Status (*)(Agent, void*);

constexpr Status kSuccess = 0;
constexpr Status kOutOfResources = 0x1008;  // for want of memory, and where ROCr finds no GPU

constexpr const char* kRocrLibrary = "libhsa-runtime64.so.1";
// How the names of the libraries' files begin.
constexpr string_view kRocrFile = "libhsa-runtime";
constexpr string_view kHipFile = "libamdhip";
constexpr string_view kOpenClFile = "libamdocl";

struct GpuAgent {
  Agent agent;
  Gpu gpu;  // its `driver_ordinal` counts in what ROCr shows
  Span<MemoryPool> pools;
  int device = -1;  // the number by which the rest of the library knows it, if the program can see it
};

// ROCr's own functions.
class Rocr {
 public:
  // Uses the dynamic loader. `function` is ROCr's, or that of another interposer in front of it.
  explicit Rocr(const void* function);

  bool is_running() const;
  // Nothing if it does not say.
  std::optional<List<GpuAgent>> list_gpus(Arena& arena) const;

 private:
  struct Survey;
  static Status add_agent(Agent agent, void* data);

  Status (*system_info_)(int, void*) = nullptr;
  Status (*for_each_agent_)(AgentVisitor, void*) = nullptr;
  Status (*for_each_pool_)(Agent, Status (*)(MemoryPool, void*), void*) = nullptr;
  Status (*agent_info_)(Agent, int, void*) = nullptr;
  bool is_complete_ = false;
};

// The GPUs of ROCr's latest start. Remembering them takes the Lock.
void remember_agents(Span<GpuAgent> agents);
Span<GpuAgent> running_agents();
// -1 for the host's memory.
int device_of_pool(MemoryPool pool);

}  // namespace gpushim::amd
