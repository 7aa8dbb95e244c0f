// The controls about a card's memory, which the kernel calls its frame buffer, and about the processes that
// use it.
#include <algorithm>

#include "controls.h"
#include "processes.h"

namespace kernel_double {
namespace {

// Driver 595 asks this, and only later releases of the headers name it.
constexpr NvU32 kFactNumaNodeOfMemory = 0x3b;

// Sizes are in KiB, apart from the cache's.
NvU32 memory_fact(const Gpu& gpu, NvU32 index) {
  switch (index) {
    case NV2080_CTRL_FB_INFO_INDEX_RAM_SIZE:
    case NV2080_CTRL_FB_INFO_INDEX_TOTAL_RAM_SIZE:
    case NV2080_CTRL_FB_INFO_INDEX_USABLE_RAM_SIZE:
    case NV2080_CTRL_FB_INFO_INDEX_HEAP_SIZE:
    case NV2080_CTRL_FB_INFO_INDEX_MAPPABLE_HEAP_SIZE: return gpu.mib << 10;
    case NV2080_CTRL_FB_INFO_INDEX_HEAP_FREE: return free_bytes(gpu) >> 10;
    case NV2080_CTRL_FB_INFO_INDEX_BAR1_SIZE:
    case NV2080_CTRL_FB_INFO_INDEX_BAR1_AVAIL_SIZE: return kApertureSize >> 10;
    case NV2080_CTRL_FB_INFO_INDEX_BUS_WIDTH: return gpu.model->memory_bus_bits;
    case NV2080_CTRL_FB_INFO_INDEX_L2CACHE_SIZE: return 40 << 20;
    case NV2080_CTRL_FB_INFO_INDEX_FBP_COUNT:
    case NV2080_CTRL_FB_INFO_INDEX_LTC_COUNT:
    case NV2080_CTRL_FB_INFO_INDEX_LTS_COUNT:
    case NV2080_CTRL_FB_INFO_INDEX_PARTITION_COUNT: return 8;
    case kFactNumaNodeOfMemory: return NV0000_CTRL_NO_NUMA_NODE;
    default: return 0;
  }
}

// A GB10's NVML cannot report memory, while CUDA can. NVML 535 knows no such card, so the double brings that
// about in a way of its own: it refuses to give the total and the free memory at once, which only NVML asks
// for.
template <typename Parameters>
NV_STATUS get_memory_facts(Parameters& out, const Gpu& gpu) {
  const std::span facts(static_cast<NV2080_CTRL_FB_INFO*>(out.fbInfoList), out.fbInfoListSize);
  const auto asks = [&](NvU32 index) {
    return std::ranges::count(facts, index, &NV2080_CTRL_FB_INFO::index) > 0;
  };
  if (!gpu.reports_memory && asks(NV2080_CTRL_FB_INFO_INDEX_TOTAL_RAM_SIZE) &&
      asks(NV2080_CTRL_FB_INFO_INDEX_HEAP_FREE))
    return NV_ERR_NOT_SUPPORTED;
  put_facts(out.fbInfoList, out.fbInfoListSize, gpu, memory_fact);
  return NV_OK;
}

// A process's pid on the host is not the one in its container. This one is past any that Linux gives.
NvU32 reported_pid(NvU32 pid, const Gpu& gpu) {
  return gpu.process_list == ProcessList::with_host_pids ? pid + (1 << 22) : pid;
}

// The caller asks for the processes that have an object of some class. Only compute objects are counted here.
// A client that has subscribed to a MIG instance sees the processes on that one.
NV_STATUS get_pids(NV2080_CTRL_GPU_GET_PIDS_PARAMS& out, const Gpu& gpu, NvHandle client) {
  if (gpu.process_list == ProcessList::none) return NV_ERR_NOT_SUPPORTED;
  out.pidTblCount = 0;
  if (out.id != gpu.model->architecture.compute_class) return NV_OK;
  const NvU32 instance = instance_of(client, gpu);
  for (const User& user : users_of(gpu)) {
    const bool is_shown = instance == 0 || instance == user.usage.instance;
    if (user.pid && is_shown && out.pidTblCount < std::size(out.pidTbl))
      out.pidTbl[out.pidTblCount++] = reported_pid(*user.pid, gpu);
  }
  return NV_OK;
}

void get_memory_of_pids(NV2080_CTRL_GPU_GET_PID_INFO_PARAMS& out, const Gpu& gpu) {
  const std::vector<User> users = users_of(gpu);
  for (NV2080_CTRL_GPU_PID_INFO& process : std::span(out.pidInfoList, out.pidInfoListCount)) {
    const auto user = std::ranges::find_if(users, [&](const User& one) {
      return one.pid && reported_pid(*one.pid, gpu) == process.pid &&
             gpu.process_list != ProcessList::without_memory;
    });
    process.result = NV_OK;
    process.data.vidMemUsage.memPrivate = user != users.end() ? user->usage.bytes : 0;
  }
}

}  // namespace

Answer answer_for_memory(const Control& control) {
  switch (control.command) {
    case NV2080_CTRL_CMD_FB_GET_INFO: return control.answer(get_memory_facts<NV2080_CTRL_FB_GET_INFO_PARAMS>);
    case NV2080_CTRL_CMD_FB_GET_INFO_V2:
      return control.answer(get_memory_facts<NV2080_CTRL_FB_GET_INFO_V2_PARAMS>);
    case NV2080_CTRL_CMD_GPU_GET_PIDS: return control.answer(get_pids);
    case NV2080_CTRL_CMD_GPU_GET_PID_INFO: return control.answer(get_memory_of_pids);
    default: return std::nullopt;
  }
}

}  // namespace kernel_double
