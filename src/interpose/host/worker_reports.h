// Reports a pool of workers that all use one GPU of their job's lease, while another stands idle.
#pragma once

#include "decide/bind_loop.h"

namespace gpushim::worker_reports {

// Called with the Lock held, once the driver shows the assignment.
void begin(const Binding& binding, const DriverCheck& check);
// The process has opened its first context on this device.
void report_context(int device);

}  // namespace gpushim::worker_reports
