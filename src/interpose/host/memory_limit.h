// --memory inside a process. On each of its GPUs it has a budget, and one more for each lease that its own is
// a part of. A vendor's hooks take what it allocates from all of them.
#pragma once

#include "decide/bind_loop.h"

namespace gpushim::memory_limit {

// What a context is charged, for the memory that the driver takes out of sight of any hook.
constexpr uint64_t kContextAllowance = uint64_t{512} << 20;

// Whether its job or its settings have a limit. A program may fetch the driver's functions before it has been
// bound.
bool is_set();
// Called with the Lock held, once the driver shows the assignment.
void begin(const Binding& binding, const DriverCheck& check);
// Whether this is a fork of the process that began. It shares that one's part of the budgets, and cannot use
// its driver. This costs a system call.
bool is_in_fork();
// The limit on this device, or 0 for none. The functions below need one.
uint64_t of(int device);

bool take(int device, uint64_t bytes);
// For memory that the driver has taken already.
void take_anyway(int device, uint64_t bytes);
void give_back(int device, uint64_t bytes);
uint64_t left(int device);
bool is_exceeded(int device);
// The first time, prints the line that names the limit.
void report_refusal(int device, uint64_t bytes);

// What a vendor's monitor should report of a GPU, also before the process has been bound. Nothing if the GPU
// is not the job's.
struct Room {
  uint64_t limit;
  uint64_t left;
};
std::optional<Room> room_on(const Uuid& gpu);

}  // namespace gpushim::memory_limit
