// What the commands in a channel of EGL or Vulkan do. Nothing is drawn or copied, so nothing needs waiting
// for. The channel only reports that its work is done.
#pragma once

#include "methods.h"
#include "node.h"

namespace kernel_double {

class RenderExecutor {
 public:
  explicit RenderExecutor(const Gpu* gpu) : gpu_(gpu) {}
  void execute(const Method& method, Nvc56fControl& marks);

 private:
  void execute_on_engine(const Method& method);
  void store(NvU64 address, NvU32 value) const;

  const Gpu* gpu_;
  Registers channel_;
  std::map<NvU32, Registers> engines_;  // by subchannel
};

}  // namespace kernel_double
