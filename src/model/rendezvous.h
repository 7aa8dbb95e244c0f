// What the ranks of one launch tell each other before any of them starts the driver. src/lease/launches has
// the files through which they do it.
#pragma once

#include "model/pool.h"

namespace gpushim {

// What one rank says of itself.
struct Pinning {
  int rank;
  string_view cpus;   // "0-7,32-39"
  uint64_t pool = 0;  // a digest of its GPUs, where each rank may have been given others
};

struct Arrival {
  string_view rank_variable;  // tells which ancestor is the launcher
  uint64_t subject;           // ranks of one launcher meet only if they have the same question
  int size;                   // how many ranks to wait for; 0 if unknown
  int rank;
  Span<Pinning> known;  // this rank's, and the others' if the launcher has published them
  bool waits = true;    // otherwise it ends the wait for all, and later ranks are late
};

// It is empty if the ranks could not meet. Otherwise it has the arriving rank, and each rank once. Every rank
// sees the same ranks on time, and the same late ones before itself.
struct Rendezvous {
  Span<Pinning> on_time = {};
  Span<Pinning> late = {};  // in the order of their arrival
  long error = 0;           // why they could not meet, as a negated errno
};

// How much others want a GPU of a launch's pool. The lowest is the best.
constexpr int kSetAsideForLaunch = -1;  // by its user's reservation, or its script's hold
constexpr int kLeasedByOtherUser = 1 << 20;

// The GPUs of a launch. Its first rank chooses them, and the others read that choice.
struct LaunchGpus {
  Span<int> order = {};  // positions in the pool, the best first, without those that other users have leased
  string_view holder = {};      // of one that is left out
  bool needs_identity = false;  // there is no choice yet, because leases name their GPUs by UUID
};

class LaunchChooser {
 public:
  // From a load for each position of the pool.
  virtual Span<int> choose(Span<int> loads) const = 0;
  // How many GPUs the launch takes, from the front of an order of this length.
  virtual int count_taken(int available) const = 0;

 protected:
  ~LaunchChooser() = default;
};

}  // namespace gpushim
