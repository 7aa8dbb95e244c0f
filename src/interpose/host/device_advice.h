// Tells a program that fails over a device number why gpushim's numbers are not those that it expected.
//
// A runtime rejects a bad number without asking the driver, so no hook sees that. Newer drivers report it in
// a log. Otherwise the only sign is that the program started a runtime, opened no context, and failed.
#pragma once

#include "decide/bind_loop.h"

namespace gpushim::device_advice {

// Called with the Lock held, once the driver shows the assignment.
void begin(Arena& arena, const Binding& binding);
// Whether the process could be given any advice.
bool is_watching();

// Makes exit() call on_end(), if so. Uses the dynamic loader. True only for the first call that does.
bool watch_exit();

// The program itself has read its list of GPUs.
void on_list_read();
void on_runtime_start();
void on_context();
// The driver has logged a bad device number.
void on_bad_device();
// The driver has refused this device to a program that asked for it.
void on_missing_device(int device);
void on_end(bool has_failed);

}  // namespace gpushim::device_advice
