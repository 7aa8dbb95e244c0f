#include "model/lease_request.h"

#include <utility>

#include "model/quantities.h"

namespace gpushim {

uint32_t LeaseRequest::share_of(uint64_t total) const {
  if (memory > total || total == 0) return kWholeGpu + 1;
  // In KiB, so that the product cannot overflow. It is rounded down, so that seven sevenths fit.
  const auto by_memory =
      static_cast<uint32_t>((memory >> 10) * kWholeGpu / std::max<uint64_t>(total >> 10, 1));
  return std::max(by_memory, share < kWholeGpu ? share : 1);
}

Text<96> LeaseRequest::describe() const {
  Text<96> text;
  if (memory > 0) {
    text << (memory >> 20) << " MiB of ";
  } else if (share != kWholeGpu) {
    text << describe_share(share) << " of ";
  }
  text << gpus << (gpus == 1 ? " GPU" : " GPUs");
  if (min_free > 0) text << " with " << (min_free >> 20) << " MiB free";
  return text;
}

// The GPUs are the script's already, so whatever runs on them is no reason to wait.
LeaseRequest LeaseRequest::from_holds() const {
  LeaseRequest within = *this;
  within.kind = lease::Kind::sublease;
  within.gpus = std::exchange(within.gpus_from_holds, 0);
  within.share = share_from_holds;
  within.waits_for_unleased_work = false;
  return within;
}

lease::Details LeaseRequest::stored_details() const {
  lease::Details stored = details;
  stored.gpus = gpus;
  stored.share = memory > 0 ? 1 : share;  // the share that --memory comes to depends on the GPU
  stored.min_free = min_free;
  stored.memory = memory;
  if (is_sublease() || gpus_from_holds > 0) stored.hold_tag = holds.tag;
  return stored;
}

}  // namespace gpushim
