#include "model/terms.h"

#include "model/quantities.h"

namespace gpushim {

uint32_t Demand::share_of(uint64_t total) const {
  if (memory > total || total == 0) return kWholeGpu + 1;
  // In KiB, so that the product cannot overflow. It is rounded down, so that seven sevenths fit.
  const auto by_memory =
      static_cast<uint32_t>((memory >> 10) * kWholeGpu / std::max<uint64_t>(total >> 10, 1));
  return std::max(by_memory, share < kWholeGpu ? share : 1);
}

Text<96> describe_demand(const Demand& demand) {
  Text<96> text;
  if (demand.memory > 0) {
    text << (demand.memory >> 20) << " MiB of ";
  } else if (demand.share != kWholeGpu) {
    text << describe_share(demand.share) << " of ";
  }
  text << demand.gpus << (demand.gpus == 1 ? " GPU" : " GPUs");
  if (demand.min_free > 0) text << " with " << (demand.min_free >> 20) << " MiB free";
  return text;
}

}  // namespace gpushim
