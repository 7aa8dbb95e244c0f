// The addresses that EGL and Vulkan use. Unlike CUDA's, they are chosen by the resource manager, each GPU has
// its own, and they have nothing to do with the CPU's.
#pragma once

#include "objects.h"

namespace kernel_double {

// The start of a range that no other has had.
NvU64 fresh_render_addresses(NvU64 size);

int map_for_rendering(NVOS46_PARAMETERS& call);
int unmap_for_rendering(NVOS47_PARAMETERS& call);

// Null if nothing is mapped there.
NvU32* render_word_at(const Gpu* gpu, NvU64 address);

}  // namespace kernel_double
