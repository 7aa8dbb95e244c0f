// The lease directory, as src/decide sees it.
#pragma once

#include "decide/choose/assignment.h"
#include "model/lease_request.h"
#include "model/rendezvous.h"

namespace gpushim {

struct Rejoining {
  LeaseReference lease;    // with this process's own descriptors, if it has joined
  string_view rival = {};  // who has taken a GPU since the lease ended; empty if nobody
};

// `facts` name the directory and describe the process. No call uses the dynamic loader.
class Leases {
 public:
  // Whether the saved assignment's lease is held in this node's directory.
  virtual bool is_live(Arena& arena, const Facts& facts, const SavedAssignment& saved) = 0;
  // The pool must be identified.
  virtual Holds find_holds(Arena& arena, const Facts& facts) = 0;
  // Waits, if the request say so.
  virtual Grant take(Arena& arena, const Facts& facts, const LeaseRequest& request) = 0;
  // The GPUs that take() would give now, for a process that can read the directory but not write to it.
  virtual Grant find_unheld(Arena& arena, const Facts& facts, const LeaseRequest& request) = 0;
  // Makes this process one more holder of the assignment's inherited lease.
  virtual Rejoining rejoin(Arena& arena, const Facts& facts, const Assignment& assignment) = 0;
  // Tells the launch's other ranks this one's CPUs, and waits a short while for theirs.
  virtual Rendezvous meet(Arena& arena, const Facts& facts, const Arrival& arrival) = 0;

  // The GPUs that the rank's launch has chosen. If it has yet to choose, this rank does it for all.
  virtual LaunchGpus agree_on_gpus(Arena& arena, const Facts& facts, const LaunchChooser& chooser) = 0;

 protected:
  ~Leases() = default;
};

}  // namespace gpushim
