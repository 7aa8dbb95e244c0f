// Which GPUs of its pool a launch takes, and in what order.
#pragma once

#include "decide/choose/closest.h"

namespace gpushim {

class LeastWantedGpus final : public LaunchChooser {
 public:
  // `placement` is over the whole pool. `needed` is how many GPUs the ranks want between them, and `least`
  // how few will do. `pinnings` is every rank's, or else empty.
  LeastWantedGpus(Arena& arena, const Placement& placement, int needed, int least, const Locality& locality,
                  Span<Pinning> pinnings)
      : arena_(arena),
        placement_(placement),
        needed_(needed),
        least_(least),
        locality_(locality),
        pinnings_(pinnings) {}

  Span<int> choose(Span<int> loads) const override;
  int count_taken(int available) const override {
    return available < least_ ? 0 : std::min(available, needed_);
  }

 private:
  Span<int> nearest_among(Span<int> candidates) const;

  Arena& arena_;
  const Placement& placement_;
  int needed_;
  int least_;
  const Locality& locality_;
  Span<Pinning> pinnings_;
};

// The locality of a pool that has only these positions.
Locality within(Arena& arena, Locality locality, Span<int> positions);

}  // namespace gpushim
