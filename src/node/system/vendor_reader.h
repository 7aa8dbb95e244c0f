// The part of a vendor that reads the node: how its cards are listed, and its monitor.
// model/vendor.h has the part that needs no system call.
#pragma once

#include "base/monitor.h"
#include "model/context.h"

namespace gpushim {

class VendorReader {
 public:
  // The GPUs, without the CPUs and NICs around them. It loads the monitor's library only if `needs` call for
  // it, and leaves it loaded.
  virtual Machine list_gpus(Arena& arena, const Context& context, const Needs& needs) = 0;
  virtual const Monitor& monitor() const = 0;
  // Ends the monitor's session, which must not outlive a fork.
  virtual void close() = 0;

 protected:
  ~VendorReader() = default;
};

}  // namespace gpushim
