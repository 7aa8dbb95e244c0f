// The hooks in front of ROCr, through which HIP, OpenCL and every other program reaches AMD's GPUs.
#pragma once

namespace gpushim::amd {

// Safe before a sanitizer is ready.
bool is_hooked(const char* name);
// What to hand a program that has looked this name up, and found `function`.
void* substitute(const char* name, void* function);

}  // namespace gpushim::amd
