// The least of a GPU: a thread that works through the queues of this process's channels.
//
// A channel's queue is a ring of entries, each of which points at a segment of commands. The driver adds
// entries and moves the ring's "put" mark without calling the kernel, so the thread has to poll.
#pragma once

#include "objects.h"

namespace kernel_double {

NV_STATUS open_channel(Name name, const Gpu* gpu, const NV_CHANNEL_ALLOC_PARAMS& parameters);
void close_channel(Name name);

// Does all the work that is not waiting for a semaphore.
void run_channels();

// For the child of a fork, which has neither the thread nor any business with its parent's queues.
void forget_channels();

}  // namespace kernel_double
