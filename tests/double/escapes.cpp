#include "escapes.h"

#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>

#include "controls.h"
#include "devices.h"
#include "render_addresses.h"

namespace kernel_double {
namespace {

// Where the cards' registers and memory would be on the bus. Nothing reads these addresses.
constexpr NvU64 kRegistersStart = 0xa0000000;
constexpr NvU64 kApertureStart = NvU64{1} << 40;

int check_version(nv_ioctl_rm_api_version_t& call) {
  const bool is_refused =
      call.cmd == NV_RM_API_VERSION_CMD_STRICT && strcmp(call.versionString, kKernelVersion) != 0;
  call.reply = NV_RM_API_VERSION_REPLY_RECOGNIZED;
  put_text(call.versionString, kKernelVersion);
  return is_refused ? EINVAL : 0;
}

int list_cards(std::span<nv_ioctl_card_info_t> cards) {
  if (cards.size() < gpus().size()) return EINVAL;
  std::ranges::fill(cards, nv_ioctl_card_info_t{});
  for (const Gpu& gpu : gpus()) {
    nv_ioctl_card_info_t& card = cards[gpu.index];
    card.valid = NV_TRUE;
    card.pci_info.bus = gpu.bus;
    card.pci_info.vendor_id = kNvidiaVendorId;
    card.pci_info.device_id = gpu.model->pci_id;
    card.gpu_id = gpu.id();
    card.reg_address = kRegistersStart + gpu.index * kRegistersSize;
    card.reg_size = kRegistersSize;
    card.fb_address = kApertureStart + gpu.index * kApertureSize;
    card.fb_size = kApertureSize;
    card.minor_number = gpu.minor;
  }
  return 0;
}

// The driver asks this after it has failed to open a card.
int report_start_status(nv_ioctl_status_code_t& call) {
  const auto gpu = std::ranges::find(gpus(), call.bus, &Gpu::bus);
  if (gpu == gpus().end()) return EINVAL;
  call.status = gpu->start_status;
  return 0;
}

int report_no_numa_node(nv_ioctl_numa_info_t& call) {
  call.nid = -1;
  return 0;
}

// The call comes in two sizes, with the same first fields.
template <typename Call>
int allocate(Call& call) {
  call.status =
      allocate_object(call.hRoot, call.hObjectParent, call.hObjectNew, call.hClass, call.pAllocParms);
  trace("allocate class %#x as %#x: %#x", call.hClass, call.hObjectNew, call.status);
  return 0;
}

int allocate_memory(NVOS02_PARAMETERS& call) {
  NV_MEMORY_ALLOCATION_PARAMS parameters = {};
  parameters.size = call.limit + 1;
  call.status = allocate_object(call.hRoot, call.hObjectParent, call.hObjectNew, call.hClass, &parameters);
  // This class describes memory that the program has already, and will free itself.
  if (call.status == NV_OK && call.hClass == NV01_MEMORY_SYSTEM_OS_DESCRIPTOR)
    find_object({call.hRoot, call.hObjectNew})->memory = Memory(Memory(), static_cast<char*>(call.pMemory));
  trace("allocate memory of class %#x as %#x: %#x", call.hClass, call.hObjectNew, call.status);
  return 0;
}

int allocate_from_heap(NVOS32_PARAMETERS& call) {
  call.status = NV_ERR_NOT_SUPPORTED;
  if (call.function != NVOS32_FUNCTION_ALLOC_SIZE) return 0;
  auto& request = call.data.AllocSize;
  const bool is_on_gpu = REF_VAL(NVOS32_ATTR_LOCATION, request.attr) == NVOS32_ATTR_LOCATION_VIDMEM;
  NvU32 class_id = is_on_gpu ? NV01_MEMORY_LOCAL_USER : NV01_MEMORY_SYSTEM;
  if ((request.flags & NVOS32_ALLOC_FLAGS_VIRTUAL) != 0) class_id = NV50_MEMORY_VIRTUAL;
  NV_MEMORY_ALLOCATION_PARAMS parameters = {};
  parameters.size = request.size;
  parameters.attr = request.attr;
  call.status = allocate_object(call.hRoot, call.hObjectParent, request.hMemory, class_id, &parameters);
  request.limit = request.size - 1;
  if (call.status == NV_OK && class_id == NV50_MEMORY_VIRTUAL) {
    if ((request.flags & NVOS32_ALLOC_FLAGS_FIXED_ADDRESS_ALLOCATE) == 0)
      request.offset = fresh_render_addresses(request.size);
    find_object({call.hRoot, request.hMemory})->address = request.offset;
  }
  trace("allocate %llu bytes of class %#x as %#x: %#x", request.size, class_id, request.hMemory, call.status);
  return 0;
}

int duplicate(NVOS55_PARAMETERS& call) {
  call.status =
      duplicate_object({call.hClientSrc, call.hObjectSrc}, call.hClient, call.hParent, call.hObject);
  trace("duplicate %#x of client %#x as %#x: %#x", call.hObjectSrc, call.hClientSrc, call.hObject,
        call.status);
  return 0;
}

int free_tree(NVOS00_PARAMETERS& call) {
  call.status = free_object({call.hRoot, call.hObjectOld});
  trace("free %#x: %#x", call.hObjectOld, call.status);
  return 0;
}

// This only says what the next mmap of a descriptor maps. The address that it returns serves as a token.
int prepare_map(nv_ioctl_nvos33_parameters_with_fd& with_fd) {
  NVOS33_PARAMETERS& call = with_fd.params;
  const Object* object = find_object({call.hClient, call.hMemory});
  call.status = object != nullptr ? NV_OK : NV_ERR_INVALID_OBJECT_HANDLE;
  if (object != nullptr && object->memory) offer_memory(with_fd.fd, offset_into(object->memory, call.offset));
  call.pLinearAddress = pointer_at(kApertureStart + (NvU64{fresh_number()} << 12));
  return 0;
}

int control(NVOS54_PARAMETERS& call) {
  const Object* object = find_object({call.hClient, call.hObject});
  const Gpu* gpu = object != nullptr ? object->gpu : nullptr;
  call.status = NV_ERR_INVALID_OBJECT_HANDLE;
  if (object != nullptr)
    call.status = answer_control({call.hClient, gpu, call.cmd, call.params, call.paramsSize});
  trace("control %#010x on card %d: %#x", call.cmd, gpu != nullptr ? static_cast<int>(gpu->index) : -1,
        call.status);
  return 0;
}

int succeed(NvU32& status) {
  status = NV_OK;
  return 0;
}

}  // namespace

int escape(unsigned long request, void* argument) {
  const size_t size = _IOC_SIZE(request);
  switch (_IOC_NR(request)) {
    case NV_ESC_CHECK_VERSION_STR: return check_version(*static_cast<nv_ioctl_rm_api_version_t*>(argument));
    case NV_ESC_CARD_INFO:
      return list_cards({static_cast<nv_ioctl_card_info_t*>(argument), size / sizeof(nv_ioctl_card_info_t)});
    case NV_ESC_STATUS_CODE: return report_start_status(*static_cast<nv_ioctl_status_code_t*>(argument));
    case NV_ESC_NUMA_INFO: return report_no_numa_node(*static_cast<nv_ioctl_numa_info_t*>(argument));
    case NV_ESC_RM_ALLOC:
      return size == sizeof(NVOS64_PARAMETERS) ? allocate(*static_cast<NVOS64_PARAMETERS*>(argument))
                                               : allocate(*static_cast<NVOS21_PARAMETERS*>(argument));
    case NV_ESC_RM_ALLOC_MEMORY: return allocate_memory(*static_cast<NVOS02_PARAMETERS*>(argument));
    case NV_ESC_RM_VID_HEAP_CONTROL: return allocate_from_heap(*static_cast<NVOS32_PARAMETERS*>(argument));
    case NV_ESC_RM_DUP_OBJECT: return duplicate(*static_cast<NVOS55_PARAMETERS*>(argument));
    case NV_ESC_RM_FREE: return free_tree(*static_cast<NVOS00_PARAMETERS*>(argument));
    case NV_ESC_RM_MAP_MEMORY:
      return prepare_map(*static_cast<nv_ioctl_nvos33_parameters_with_fd*>(argument));
    case NV_ESC_RM_MAP_MEMORY_DMA: return map_for_rendering(*static_cast<NVOS46_PARAMETERS*>(argument));
    case NV_ESC_RM_UNMAP_MEMORY_DMA: return unmap_for_rendering(*static_cast<NVOS47_PARAMETERS*>(argument));
    case NV_ESC_RM_CONTROL: return control(*static_cast<NVOS54_PARAMETERS*>(argument));

    // The double raises no events and checks no rights, so these have nothing to do.
    case NV_ESC_ALLOC_OS_EVENT:
    case NV_ESC_FREE_OS_EVENT: return succeed(static_cast<nv_ioctl_alloc_os_event_t*>(argument)->Status);
    case NV_ESC_RM_ALLOC_CONTEXT_DMA2: return succeed(static_cast<NVOS39_PARAMETERS*>(argument)->status);
    case NV_ESC_RM_BIND_CONTEXT_DMA: return succeed(static_cast<NVOS49_PARAMETERS*>(argument)->status);
    case NV_ESC_RM_IDLE_CHANNELS: return succeed(static_cast<NVOS30_PARAMETERS*>(argument)->status);
    case NV_ESC_RM_SHARE: return succeed(static_cast<NVOS57_PARAMETERS*>(argument)->status);
    case NV_ESC_RM_UNMAP_MEMORY: return succeed(static_cast<NVOS34_PARAMETERS*>(argument)->status);
    case NV_ESC_RM_UPDATE_DEVICE_MAPPING_INFO:
      return succeed(static_cast<NVOS56_PARAMETERS*>(argument)->status);
    case NV_ESC_SYS_PARAMS:
    case NV_ESC_REGISTER_FD:
    case NV_ESC_ATTACH_GPUS_TO_FD: return 0;
    default: trace("escape %#lx is not modelled", _IOC_NR(request)); return EINVAL;
  }
}

}  // namespace kernel_double
