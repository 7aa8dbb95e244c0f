#include "controls.h"

#include <algorithm>
#include <cstring>

namespace kernel_double {
namespace {

// Only later releases of the headers name these two.
constexpr NvU32 kAcquireComputeModeReservation = 0x20800145;
constexpr NvU32 kReleaseComputeModeReservation = 0x20800146;

// The kernel hands a control with this bit (its RM_GSS_LEGACY_MASK) to the card's firmware unread.
constexpr NvU32 kForFirmware = 0x8000;

// Requests that change nothing here, and questions to which the caller's own zeros say "nothing special".
constexpr NvU32 kNeedNoAnswer[] = {
    NV0000_CTRL_CMD_CLIENT_SET_INHERITED_SHARE_POLICY,
    NV0000_CTRL_CMD_GPU_DETACH_IDS,
    NV0000_CTRL_CMD_GPU_GET_MEMOP_ENABLE,
    NV0000_CTRL_CMD_GPU_QUERY_DRAIN_STATE,
    NV0000_CTRL_CMD_SYNC_GPU_BOOST_GROUP_INFO,
    NV0000_CTRL_CMD_SYSTEM_GET_FEATURES,
    NV0000_CTRL_CMD_SYSTEM_GET_P2P_CAPS_MATRIX,
    NV0080_CTRL_CMD_FB_GET_CAPS_V2,
    NV0080_CTRL_CMD_GPU_GET_BRAND_CAPS,
    NV0080_CTRL_CMD_GPU_GET_VGX_CAPS,
    NV0080_CTRL_CMD_GPU_GET_VIRTUALIZATION_MODE,
    NV0080_CTRL_CMD_GPU_QUERY_SW_STATE_PERSISTENCE,
    NV0080_CTRL_CMD_GR_GET_CAPS,
    NV0080_CTRL_CMD_GR_GET_TPC_PARTITION_MODE,
    NV0080_CTRL_CMD_GR_SET_TPC_PARTITION_MODE,
    NV0080_CTRL_CMD_HOST_GET_CAPS_V2,
    NV2080_CTRL_CMD_BUS_GET_C2C_INFO,
    NV2080_CTRL_CMD_BUS_GET_PCIE_SUPPORTED_GPU_ATOMICS,
    NV2080_CTRL_CMD_FB_GET_GPU_CACHE_INFO,
    NV2080_CTRL_CMD_GPU_GET_COMPUTE_POLICY_CONFIG,
    NV2080_CTRL_CMD_GPU_GET_SIMULATION_INFO,
    NV2080_CTRL_CMD_GPU_QUERY_COMPUTE_MODE_RULES,
    NV2080_CTRL_CMD_GR_GET_CAPS_V2,
    NV2080_CTRL_CMD_GR_GET_SM_ISSUE_RATE_MODIFIER,
    NV2080_CTRL_CMD_GR_SET_CTXSW_PREEMPTION_MODE,
    NV2080_CTRL_CMD_MC_SERVICE_INTERRUPTS,
    NV2080_CTRL_CMD_PERF_BOOST,
    NV2080_CTRL_CMD_RC_GET_WATCHDOG_INFO,
    NV2080_CTRL_CMD_RC_RELEASE_WATCHDOG_REQUESTS,
    NV2080_CTRL_CMD_RC_SOFT_DISABLE_WATCHDOG,
    NV2080_CTRL_CMD_TIMER_GET_GPU_CPU_TIME_CORRELATION_INFO,
    NV2080_CTRL_CMD_TIMER_GET_TIME,
    NV83DE_CTRL_CMD_DEBUG_SET_EXCEPTION_MASK,
    NV906F_CTRL_GET_CLASS_ENGINEID,
    NVA06C_CTRL_CMD_GPFIFO_SCHEDULE,
    NVA06C_CTRL_CMD_PREEMPT,
    NVA06C_CTRL_CMD_SET_TIMESLICE,
    NVA06F_CTRL_CMD_GPFIFO_SCHEDULE,
    NVC36F_CTRL_GET_CLASS_ENGINEID,
    NV_CONF_COMPUTE_CTRL_CMD_SYSTEM_GET_CAPABILITIES,
    kAcquireComputeModeReservation,
    kReleaseComputeModeReservation,
};

}  // namespace

NV_STATUS answer_control(const Control& control) {
  if (const Answer answer = answer_for_client(control)) return *answer;
  if (control.gpu != nullptr) {
    for (const auto part : {answer_for_device, answer_for_subdevice, answer_for_graphics, answer_for_memory,
                            answer_for_mig, answer_for_nvlink, answer_for_rendering}) {
      if (const Answer answer = part(control)) return *answer;
    }
  }
  if (std::ranges::count(kNeedNoAnswer, control.command) > 0) return NV_OK;
  if ((control.command & kForFirmware) == 0) return NV_ERR_NOT_SUPPORTED;
  // These have no public definition, so the double makes nothing up.
  if (control.size > 0) memset(control.parameters, 0, control.size);
  return NV_OK;
}

}  // namespace kernel_double
