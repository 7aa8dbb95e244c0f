// The controls of a subdevice (class 2080) that say which card it is, where it sits, and which engines it
// has.
#include "controls.h"

namespace kernel_double {
namespace {

constexpr NvU32 kChipRevision = 0xa1;
constexpr NvU32 kGartMib = 1 << 20;
constexpr NvU32 kCopyEngines = 5;
constexpr NvU32 kCopyEnginesOfGraphics = 2;

void get_id(NV2080_CTRL_GPU_GET_ID_PARAMS& out, const Gpu& gpu) { out.gpuId = gpu.id(); }

void get_name(NV2080_CTRL_GPU_GET_NAME_STRING_PARAMS& out, const Gpu& gpu) {
  put_text(out.gpuNameString.ascii, gpu.model->name);
}

void get_chip_name(NV2080_CTRL_GPU_GET_SHORT_NAME_STRING_PARAMS& out, const Gpu& gpu) {
  put_text(out.gpuShortNameString, gpu.model->chip);
}

void get_uuid(NV2080_CTRL_GPU_GET_GID_INFO_PARAMS& out, const Gpu& gpu) {
  out.length =
      put_uuid(out.data, gpu.uuid(), (out.flags & NV2080_GPU_CMD_GPU_GET_GID_FLAGS_FORMAT_BINARY) != 0);
}

void get_architecture(NV2080_CTRL_MC_GET_ARCH_INFO_PARAMS& out, const Gpu& gpu) {
  out.architecture = gpu.model->architecture.id;
  out.implementation = gpu.model->implementation;
  out.revision = kChipRevision;
}

NvU32 gpu_fact(const Gpu& gpu, NvU32 index) {
  switch (index) {
    case NV2080_CTRL_GPU_INFO_INDEX_GPU_SMC_MODE:
      if (gpu.mig_instances) return NV2080_CTRL_GPU_INFO_GPU_SMC_MODE_ENABLED;
      return gpu.model->mig_slots > 0 ? NV2080_CTRL_GPU_INFO_GPU_SMC_MODE_DISABLED
                                      : NV2080_CTRL_GPU_INFO_GPU_SMC_MODE_UNSUPPORTED;
    case NV2080_CTRL_GPU_INFO_INDEX_SYSMEM_ACCESS: return NV2080_CTRL_GPU_INFO_SYSMEM_ACCESS_YES;
    default: return 0;
  }
}

void get_gpu_facts(NV2080_CTRL_GPU_GET_INFO_V2_PARAMS& out, const Gpu& gpu) {
  put_facts(out.gpuInfoList, out.gpuInfoListSize, gpu, gpu_fact);
}

NvU32 bus_fact(const Gpu& gpu, NvU32 index) {
  switch (index) {
    case NV2080_CTRL_BUS_INFO_INDEX_TYPE: return NV2080_CTRL_BUS_INFO_TYPE_PCI_EXPRESS;
    case NV2080_CTRL_BUS_INFO_INDEX_BUS_NUMBER: return gpu.bus;
    // Without these three, the graphics drivers allocate none of the host's memory.
    case NV2080_CTRL_BUS_INFO_INDEX_COHERENT_DMA_FLAGS:  // whose bits are the same as the next one's
    case NV2080_CTRL_BUS_INFO_INDEX_NONCOHERENT_DMA_FLAGS:
      return REF_DEF(NV2080_CTRL_BUS_INFO_NONCOHERENT_DMA_FLAGS_CTXDMA, _TRUE) |
             REF_DEF(NV2080_CTRL_BUS_INFO_NONCOHERENT_DMA_FLAGS_GPUGART, _TRUE);
    case NV2080_CTRL_BUS_INFO_INDEX_GPU_GART_SIZE: return kGartMib;
    default: return 0;
  }
}

template <typename Parameters>
void get_bus_facts(Parameters& out, const Gpu& gpu) {
  put_facts(out.busInfoList, out.busInfoListSize, gpu, bus_fact);
}

void get_pci_ids(NV2080_CTRL_BUS_GET_PCI_INFO_PARAMS& out, const Gpu& gpu) {
  out.pciDeviceId = gpu.model->pci_id_with_vendor();
  out.pciSubSystemId = gpu.model->pci_id_with_vendor();
  out.pciRevisionId = kChipRevision;
  out.pciExtDeviceId = gpu.model->pci_id;
}

void get_pci_windows(NV2080_CTRL_BUS_GET_PCI_BAR_INFO_PARAMS& out) {
  out.pciBarCount = 0;
  for (const NvU64 size : {kRegistersSize, kApertureSize}) {
    NV2080_CTRL_BUS_PCI_BAR_INFO& window = out.pciBarInfo[out.pciBarCount++];
    window.barSize = size >> 20;
    window.barSizeBytes = size;
  }
}

// In the first version of the control the list is a pointer, which is null when the caller asks for its
// length.
template <typename Parameters>
void get_engines(Parameters& out) {
  out.engineCount = 1 + kCopyEngines;
  auto* list = static_cast<NvU32*>(out.engineList);
  if (list == nullptr) return;
  list[0] = NV2080_ENGINE_TYPE_GRAPHICS;
  for (NvU32 i = 0; i < kCopyEngines; ++i) list[1 + i] = NV2080_ENGINE_TYPE_COPY0 + i;
}

void get_copy_engines(NV2080_CTRL_CE_GET_ALL_CAPS_PARAMS& out) {
  constexpr NvU32 kOfAll =
      CAPABILITY_BIT(NV2080_CTRL_CE_CAPS_CE_SYSMEM) | CAPABILITY_BIT(NV2080_CTRL_CE_CAPS_CE_P2P);
  constexpr NvU32 kOfGraphics =
      CAPABILITY_BIT(NV2080_CTRL_CE_CAPS_CE_GRCE) | CAPABILITY_BIT(NV2080_CTRL_CE_CAPS_CE_SHARED);
  constexpr NvU32 kOfOthers = CAPABILITY_BIT(NV2080_CTRL_CE_CAPS_CE_SYSMEM_READ) |
                              CAPABILITY_BIT(NV2080_CTRL_CE_CAPS_CE_SYSMEM_WRITE);
  out.present = (1U << kCopyEngines) - 1;
  for (NvU32 i = 0; i < kCopyEngines; ++i)
    out.capsTbl[i][0] = kOfAll | (i < kCopyEnginesOfGraphics ? kOfGraphics : kOfOthers);
}

void get_firmware(NV2080_CTRL_GSP_GET_FEATURES_PARAMS& out) {
  out.bValid = NV_TRUE;
  out.bDefaultGspRmGpu = NV_TRUE;
  out.gspFeatures = REF_DEF(NV2080_CTRL_GSP_GET_FEATURES_UVM_ENABLED, _TRUE);
  put_text(out.firmwareVersion, kKernelVersion);
}

}  // namespace

Answer answer_for_subdevice(const Control& control) {
  switch (control.command) {
    case NV2080_CTRL_CMD_GPU_GET_ID: return control.answer(get_id);
    case NV2080_CTRL_CMD_GPU_GET_NAME_STRING: return control.answer(get_name);
    case NV2080_CTRL_CMD_GPU_GET_SHORT_NAME_STRING: return control.answer(get_chip_name);
    case NV2080_CTRL_CMD_GPU_GET_GID_INFO: return control.answer(get_uuid);
    case NV2080_CTRL_CMD_MC_GET_ARCH_INFO: return control.answer(get_architecture);
    case NV2080_CTRL_CMD_GPU_GET_INFO_V2: return control.answer(get_gpu_facts);
    case NV2080_CTRL_CMD_BUS_GET_INFO: return control.answer(get_bus_facts<NV2080_CTRL_BUS_GET_INFO_PARAMS>);
    case NV2080_CTRL_CMD_BUS_GET_INFO_V2:
      return control.answer(get_bus_facts<NV2080_CTRL_BUS_GET_INFO_V2_PARAMS>);
    case NV2080_CTRL_CMD_BUS_GET_PCI_INFO: return control.answer(get_pci_ids);
    case NV2080_CTRL_CMD_BUS_GET_PCI_BAR_INFO: return control.answer(get_pci_windows);
    case NV2080_CTRL_CMD_GPU_GET_ENGINES_V2:
      return control.answer(get_engines<NV2080_CTRL_GPU_GET_ENGINES_V2_PARAMS>);
    case NV2080_CTRL_CMD_GPU_GET_ENGINES:
      return control.answer(get_engines<NV2080_CTRL_GPU_GET_ENGINES_PARAMS>);
    case NV2080_CTRL_CMD_CE_GET_ALL_CAPS: return control.answer(get_copy_engines);
    case NV2080_CTRL_CMD_GSP_GET_FEATURES: return control.answer(get_firmware);
    default: return std::nullopt;
  }
}

}  // namespace kernel_double
