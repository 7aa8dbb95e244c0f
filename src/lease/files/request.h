// What the lease directory is asked for.
#pragma once

#include "base/sys.h"
#include "lease/files/directory.h"
#include "lease/files/format.h"
#include "lease/rules/connected_set.h"
#include "model/terms.h"
#include "node/system/process.h"

namespace gpushim::lease {

class QueueListener {
 public:
  // The request has its place in the queue.
  virtual void on_queued() = 0;

 protected:
  ~QueueListener() = default;
};

// What the supervisor of `gpushim run --detach` or `--time` adds to a request.
struct Supervision {
  string_view job = {};               // the id of a detached job
  int64_t seconds = 0;                // how long the job may run; 0 for no limit
  QueueListener* listener = nullptr;  // it is told of the wait, in place of the user
};

// The policy's terms, and who asks.
struct Request : LeaseTerms {
  Kind kind = Kind::job;
  const Monitor* monitor = nullptr;
  const FollowedProcess* holder = nullptr;  // the wait ends with it
  Details details = {};
  int parent_of_worker =
      0;  // for a process that may be one of a pool's: it has no rank, and leases at cuInit
  QueueListener* listener = nullptr;
  Links links = {};  // by position in the pool

  void set_demand(const Demand& asked) {
    demand = asked;
    details.gpus = asked.gpus;
    // The share that --memory comes to depends on the GPU.
    details.share = asked.memory > 0 ? 1 : asked.share;
    details.min_free = asked.min_free;
    details.memory = asked.memory;
  }
  // A second reservation, or a second id from gpu_lock, is expected to be another GPU.
  bool uses_reservations() const { return kind != Kind::reservation && !details.keeps_numbering; }
};

}  // namespace gpushim::lease
