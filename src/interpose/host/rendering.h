// What the hooks of EGL and Vulkan need of the process's binding.
#pragma once

#include "decide/graphics_gpus.h"

namespace gpushim::rendering {

// These two are called with the Lock held. The first is for good, since CUDA's GPUs can no longer change. The
// second lasts until the process forks or changes its environment.
void follow_running_driver(const GraphicsGpus& gpus);
const GraphicsGpus& remember(const GraphicsGpus& gpus);
// Null if neither holds.
const GraphicsGpus* recall();

// Says once that one of the process's own GPUs is not among a driver's devices, if that is so.
void report_missing(const GraphicsGpus& gpus, Span<Uuid> devices, string_view api);

}  // namespace gpushim::rendering
