// Keeps NVIDIA's EGL on the process's own GPUs. libglvnd fetches one function of each vendor with dlsym, and
// gets all others through that.
#pragma once

namespace gpushim::egl {

constexpr const char* kEntryPoint = "__egl_Main";

// What to hand out in place of a vendor's entry point.
void* substitute(void* found);

}  // namespace gpushim::egl
