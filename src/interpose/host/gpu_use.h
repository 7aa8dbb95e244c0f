// What follows when a process opens a context on one of its devices, or closes its last, whichever vendor's
// hooks have seen that.
#pragma once

#include "interpose/host/rank_reports.h"

namespace gpushim::gpu_use {

// Null if the process's contexts on this device are not watched.
const rank_reports::RunningRank* watched_rank(int device);

// Whether --stray deny forbids a context there. The first time, it says so.
bool is_denied(int device);
// It is cheap to call again for a device that is open.
void on_open(int device);
void on_close(int device);

// Has a rank's contexts judged as it exits, after `last_look` has had a chance to find more. The handler runs
// before those that were registered earlier.
void judge_at_exit(void (*last_look)());

}  // namespace gpushim::gpu_use
