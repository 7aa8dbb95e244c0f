// What a driver said when gpushim started it, or found it running.
#pragma once

#include "base/gpu.h"

namespace gpushim {

struct ShownDevice {
  Uuid uuid;
  BusId bus_id;  // empty if the driver does not say
};

struct DriverAnswer {
  enum State {
    none,          // it was not asked, or failed for a reason that has nothing to do with its list
    found_no_gpu,  // so it has not started, and will read its list again
    running,
  };
  State state = none;
  Span<ShownDevice> devices = {};  // in its order
  // Another thread, or an interposer between gpushim and the driver, has changed what gpushim wrote.
  bool list_was_changed = false;
};

}  // namespace gpushim
