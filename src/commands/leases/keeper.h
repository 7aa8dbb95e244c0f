// Holds and reservations: leases for another process or for a time. A small keeper process holds each.
#pragma once

#include <optional>

#include "commands/leases/own_pool.h"
#include "lease/claims/lease.h"
#include "lease/claims/ledger.h"

namespace gpushim::cli {

// How long a keeper's lease lasts.
struct HoldDuration {
  int pid = 0;                      // a hold ends with this process
  std::optional<int64_t> duration;  // a reservation's, in nanoseconds or kForever
  bool keeps_numbering = false;     // the holder uses the GPU by its CUDA number, so it must not be bound
};

// A lease for a process or for a time. It ends with this object, unless a keeper has been started for it.
class Hold {
 public:
  // Takes the lease, and waits for it if the settings say so. Throws NoGpus, or another Failure.
  Hold(Purpose purpose, const HoldDuration& hold_duration);

  const Facts& facts() const { return binding_.facts; }
  // In the pool.
  Span<int> positions() const { return binding_.assignment.positions; }
  // Also prints the warnings. Throws Failure.
  void start_keeper();

 private:
  class KeepersLeases;

  HoldDuration tenure_;
  FollowedProcess holder_;
  NodeReader node_{arena()};
  lease::Lease lease_{arena()};
  lease::Details details_;
  Binding binding_;
};

// Replaces a reservation on one GPU by one that lasts `nanoseconds` longer. Throws Failure.
void extend_reservation(OwnPool& own, const lease::Entry& reservation, const lease::Details& details,
                        int64_t nanoseconds);

}  // namespace gpushim::cli
