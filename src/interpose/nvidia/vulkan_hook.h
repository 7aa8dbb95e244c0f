// Makes NVIDIA's Vulkan list the GPUs that CUDA would show. The loader fetches one function of each driver
// with dlsym, and gets all others through that.
#pragma once

namespace gpushim::vulkan {

constexpr const char* kEntryPoint = "vk_icdGetInstanceProcAddr";

// What to hand out in place of a driver's entry point.
void* substitute(void* found);

// The loader sorts the devices by bus, unless this variable is set. True if it must take it to be set,
// because the process's GPUs are in another order.
bool should_stop_sorting(const char* variable);

}  // namespace gpushim::vulkan
