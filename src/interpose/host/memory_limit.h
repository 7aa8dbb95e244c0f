// --memory inside a process: each of its GPUs has a budget, from which a vendor's hooks take what it
// allocates.
#pragma once

#include "decide/bind_loop.h"

namespace gpushim::memory_limit {

// What a context is charged, for the memory that the driver takes out of sight of any hook.
constexpr uint64_t kContextAllowance = uint64_t{512} << 20;

// Whether the settings have a limit. A program may fetch the driver's functions before it has been bound.
bool is_set();
// Called with the Lock held, once the driver shows the assignment.
void begin(const Binding& binding, const DriverCheck& check);
// The limit on this device, or 0 for none. The functions below need one.
uint64_t of(int device);

bool take(int device, uint64_t bytes);
void give_back(int device, uint64_t bytes);
uint64_t left(int device);
// The first time, prints the line that names the limit.
void report_refusal(int device, uint64_t bytes);

}  // namespace gpushim::memory_limit
