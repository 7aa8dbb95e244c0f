#include "render_addresses.h"

#include <map>
#include <utility>

#include "engine.h"

namespace kernel_double {
namespace {

struct RenderMapping {
  NvU64 size;
  Memory memory;
};
using RenderMappings = std::map<NvU64, RenderMapping>;  // by their first address

RenderMappings& mappings_of(const Gpu* gpu) { return the<std::map<const Gpu*, RenderMappings>>()[gpu]; }

}  // namespace

NvU64 fresh_render_addresses(NvU64 size) {
  constexpr NvU64 kLargestPage = 2 << 20;
  static NvU64 next = 0x120000000;
  return std::exchange(next, next + (size + kLargestPage - 1) / kLargestPage * kLargestPage);
}

// Memory goes to a fixed address, or into a range that was reserved before, or else anywhere.
int map_for_rendering(NVOS46_PARAMETERS& call) {
  const Object* device = find_object({call.hClient, call.hDevice});
  const Object* memory = find_object({call.hClient, call.hMemory});
  call.status = device != nullptr && memory != nullptr ? NV_OK : NV_ERR_INVALID_OBJECT_HANDLE;
  if (call.status != NV_OK) return 0;
  if (REF_VAL(NVOS46_FLAGS_DMA_OFFSET_FIXED, call.flags) == NVOS46_FLAGS_DMA_OFFSET_FIXED_FALSE) {
    const Object* range = find_object({call.hClient, call.hDma});
    const bool is_reserved = range != nullptr && range->address != 0;
    call.dmaOffset = is_reserved ? range->address + call.dmaOffset : fresh_render_addresses(call.length);
  }
  if (memory->memory)
    mappings_of(device->gpu)[call.dmaOffset] = {call.length, offset_into(memory->memory, call.offset)};
  trace("map %#x at %#llx", call.hMemory, call.dmaOffset);
  return 0;
}

int unmap_for_rendering(NVOS47_PARAMETERS& call) {
  const Object* device = find_object({call.hClient, call.hDevice});
  call.status = device != nullptr ? NV_OK : NV_ERR_INVALID_OBJECT_HANDLE;
  // Work that is still queued may use the range.
  run_channels();
  if (device != nullptr) mappings_of(device->gpu).erase(call.dmaOffset);
  return 0;
}

NvU32* render_word_at(const Gpu* gpu, NvU64 address) {
  const RenderMappings& mappings = mappings_of(gpu);
  const auto next = mappings.upper_bound(address);
  if (next == mappings.begin()) return nullptr;
  const auto& [start, mapping] = *std::prev(next);
  return address - start < mapping.size ? reinterpret_cast<NvU32*>(mapping.memory.get() + (address - start))
                                        : nullptr;
}

}  // namespace kernel_double
