// The controls that EGL and Vulkan need beyond CUDA's.
#include <cstring>

#include "controls.h"

namespace kernel_double {
namespace {

// The table is a pointer, and its bytes are in the order of a word's.
template <typename Parameters, NvU32 kCapabilities>
void get_capabilities(Parameters& out) {
  const NvU32 table = kCapabilities;
  memcpy(out.capsTbl, &table, std::min<size_t>(out.capsTblSize, sizeof table));
}

// NOLINTBEGIN(bugprone-branch-clone): a capability's byte may equal its mask
constexpr NvU32 kChannelCapabilities = CAPABILITY_BIT(NV0080_CTRL_FIFO_CAPS_SUPPORT_SCHED_EVENT) |
                                       CAPABILITY_BIT(NV0080_CTRL_FIFO_CAPS_SUPPORT_PCI_PB) |
                                       CAPABILITY_BIT(NV0080_CTRL_FIFO_CAPS_SUPPORT_VID_PB) |
                                       CAPABILITY_BIT(NV0080_CTRL_FIFO_CAPS_GPU_MAP_CHANNEL) |
                                       CAPABILITY_BIT(NV0080_CTRL_FIFO_CAPS_MULTI_VAS_PER_CHANGRP);
constexpr NvU32 kMemoryCapabilities = CAPABILITY_BIT(NV0080_CTRL_FB_CAPS_SUPPORT_RENDER_TO_SYSMEM) |
                                      CAPABILITY_BIT(NV0080_CTRL_FB_CAPS_BLOCKLINEAR) |
                                      CAPABILITY_BIT(NV0080_CTRL_FB_CAPS_SUPPORT_CACHED_SYSMEM) |
                                      CAPABILITY_BIT(NV0080_CTRL_FB_CAPS_BLOCKLINEAR_GOBS_512) |
                                      CAPABILITY_BIT(NV0080_CTRL_FB_CAPS_GENERIC_PAGE_KIND);
constexpr NvU32 kAddressCapabilities = CAPABILITY_BIT(NV0080_CTRL_DMA_CAPS_SHADER_ACCESS_SUPPORTED) |
                                       CAPABILITY_BIT(NV0080_CTRL_DMA_CAPS_SPARSE_VIRTUAL_SUPPORTED) |
                                       CAPABILITY_BIT(NV0080_CTRL_DMA_CAPS_MULTIPLE_VA_SPACES_SUPPORTED);

// NOLINTEND(bugprone-branch-clone)

// The values of the next three come from a card's firmware, and are made up. The driver divides by some.
void get_depth_culling(NV2080_CTRL_GR_GET_ZCULL_INFO_PARAMS& out) {
  out = {.widthAlignPixels = 16,
         .heightAlignPixels = 32,
         .pixelSquaresByAliquots = 512,
         .aliquotTotal = 4096,
         .zcullRegionByteMultiplier = 32,
         .zcullRegionHeaderSize = 32,
         .zcullSubregionHeaderSize = 64,
         .subregionCount = 16,
         .subregionWidthAlignPixels = 64,
         .subregionHeightAlignPixels = 16};
}

void get_clear_table_size(NV9096_CTRL_GET_ZBC_CLEAR_TABLE_SIZE_PARAMS& out) {
  out.indexStart = 1;
  out.indexEnd = 15;
}

void get_engine_context(NV0080_CTRL_FIFO_GET_ENGINE_CONTEXT_PROPERTIES_PARAMS& out) {
  out.alignment = 4 << 10;
  out.size = 1 << 20;
}

}  // namespace

Answer answer_for_rendering(const Control& control) {
  switch (control.command) {
    case NV0080_CTRL_CMD_FIFO_GET_CAPS:
      return control.answer(get_capabilities<NV0080_CTRL_FIFO_GET_CAPS_PARAMS, kChannelCapabilities>);
    case NV0080_CTRL_CMD_FB_GET_CAPS:
      return control.answer(get_capabilities<NV0080_CTRL_FB_GET_CAPS_PARAMS, kMemoryCapabilities>);
    case NV0080_CTRL_CMD_DMA_GET_CAPS:
      return control.answer(get_capabilities<NV0080_CTRL_DMA_GET_CAPS_PARAMS, kAddressCapabilities>);
    case NV2080_CTRL_CMD_GR_GET_ZCULL_INFO: return control.answer(get_depth_culling);
    case NV9096_CTRL_CMD_GET_ZBC_CLEAR_TABLE_SIZE: return control.answer(get_clear_table_size);
    case NV0080_CTRL_CMD_FIFO_GET_ENGINE_CONTEXT_PROPERTIES: return control.answer(get_engine_context);

    // Requests that change nothing here, and questions to which the caller's own zeros say "nothing special".
    case NV2080_CTRL_CMD_CE_GET_CAPS_V2:
    case NV2080_CTRL_CMD_EVENT_SET_NOTIFICATION:
    case NV2080_CTRL_CMD_GPU_GET_ENGINE_PARTNERLIST:
    case NV2080_CTRL_CMD_GR_CTXSW_ZCULL_BIND:
    case NV9096_CTRL_CMD_GET_ZBC_CLEAR_TABLE_ENTRY:
    case NV9096_CTRL_CMD_SET_ZBC_COLOR_CLEAR:
    case NV9096_CTRL_CMD_SET_ZBC_DEPTH_CLEAR:
    case NV9096_CTRL_CMD_SET_ZBC_STENCIL_CLEAR:
    case NVA06F_CTRL_CMD_BIND:
    case NVC36F_CTRL_CMD_GPFIFO_SET_WORK_SUBMIT_TOKEN_NOTIF_INDEX: return NV_OK;
    default: return std::nullopt;
  }
}

}  // namespace kernel_double
