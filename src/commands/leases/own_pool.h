// The GPUs that a command on leases works with, as the binding loop finds them.
#pragma once

#include "commands/common/self.h"
#include "lease/files/directory.h"

namespace gpushim::cli {

struct NoGpus : Failure {
  using Failure::Failure;
};

// This process, for a command with this purpose. Throws NoGpus, or another Failure.
Context context_for(Purpose purpose);
// Throws NoGpus, or another Failure, unless there is a pool and every entry of it is identified.
void require_pool(const Facts& facts);

// For a command that takes no lease. Every entry of its pool is identified.
struct OwnPool {
  // Throws NoGpus, or another Failure.
  explicit OwnPool(Purpose purpose);

  NodeReader node{arena()};
  const Facts facts;
  const lease::Directory directory;
};

// The positions that a command's operand names, which is what `gpushim acquire` printed. Throws Failure.
Span<int> positions_named(const OwnPool& own, const std::string& devices);

}  // namespace gpushim::cli
