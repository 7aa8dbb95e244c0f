// The driver functions that gpushim stands in front of.
#pragma once

#include "base/text.h"

namespace gpushim {

struct Hook;

// By its exact exported name; null for any other function.
const Hook* hook_named(const char* name);
// Whether `address` is in NVIDIA's driver library.
bool is_in_driver(const void* address);
// What to hand a program in place of the driver's `function`.
void* substitute(const Hook& hook, void* function);
// For a handle in which the driver has been found. If dlmopen made it, gpushim could not find that driver by
// name.
void notice_isolated_driver(void* handle);

// Turns one of the driver's functions into what a program is handed in its place. Uses the dynamic loader.
using Wrap = void* (*)(void* function, void* library);

// Null for any other function. In a job without a limit, only those that close a context are wrapped.
Wrap memory_hook_named(string_view exported_name);
// The same for what cuGetProcAddress is asked.
Wrap memory_hook_for_request(string_view name, int version, bool is_per_thread);
// The same for NVML's functions.
Wrap nvml_hook_named(string_view name);
bool is_in_nvml(const void* address);
void* substitute(Wrap wrap, void* function);

}  // namespace gpushim
