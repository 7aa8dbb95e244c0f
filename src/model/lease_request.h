// What a lease is asked for, and the answer. src/lease serves these from the lease directory.
#pragma once

#include "base/monitor.h"
#include "model/pool.h"
#include "model/saved_assignment.h"

namespace gpushim {

// The GPUs that `gpushim acquire` or gpu_lock holds for a process, or for a script that started it. For a
// process that divides its job's lease, they are that lease's.
struct Holds {
  Span<int> positions = {};    // in the pool, in its order
  uint32_t share = kWholeGpu;  // the smallest among them
  uint64_t tag = 0;            // theirs, or without any the one for this process's first hold
  bool has_any = false;        // in the pool or outside it
  int holder = 0;              // the nearest process for which any is held
  bool keep_numbering = false;
  uint64_t enclosing_job = 0;  // the id of the lease that is being divided
};

// Whose GPUs a request may join when none is free.
enum class ShareWith {
  nobody,
  same_job,  // its allocation, or else its process group
  same_user,
  anyone,
};

// The score of every pair of GPUs. With no GPUs, all pairs are alike.
struct Links {
  int gpus = 0;
  Span<int> scores = {};

  int between(int a, int b) const { return gpus > 0 ? scores[a * gpus + b] : 0; }
};

// Whom a request waits for, if that is not the process itself.
class WaitListener {
 public:
  // The request has its place in the queue.
  virtual void on_queued() {}
  // Whether the wait has lost its purpose. fd() turns readable then, unless it is -1.
  virtual bool is_abandoned() const { return false; }
  virtual int fd() const { return -1; }

 protected:
  ~WaitListener() = default;
};

struct LeaseRequest {
  // How much.
  int gpus = 1;
  uint32_t share = kWholeGpu;  // of each
  uint64_t min_free = 0;
  uint64_t memory = 0;  // --memory, from which the share follows on each GPU
  // It takes no GPU on which work without a lease computes, or has over a tenth of the memory.
  bool waits_for_unleased_work = false;

  // From where.
  lease::Kind kind = lease::Kind::job;  // a sublease is taken from the holds
  Span<PoolEntry> pool = {};            // all of its entries are identified
  Holds holds = {};
  // What it would take of the holds instead. It tries that first, unless the number is 0.
  int gpus_from_holds = 0;
  uint32_t share_from_holds = kWholeGpu;
  bool takes_least_used = false;  // of the holds, whether or not that one has room
  bool prefers_fastest = false;   // by the driver's order, which the pool's GPUs have
  ShareWith share_with = ShareWith::nobody;

  // If nothing is free.
  int64_t wait = 0;  // nanoseconds
  bool announces_wait = false;
  bool follows_holds = false;  // a wait ends if they change

  // Who asks, and how to look at the GPUs. src/bind adds these.
  lease::Details details = {};
  string_view core_library = {};  // as in Vendor
  WaitListener* listener = nullptr;
  const Monitor* monitor = nullptr;
  Links links = {};  // by position in the pool

  // What is promised to it, on each GPU.
  uint64_t memory_needed() const { return std::max(min_free, memory); }
  bool minds_memory() const { return memory_needed() > 0 || waits_for_unleased_work; }
  // For a GPU that has this much memory. It is more than a whole one if that is too little.
  uint32_t share_of(uint64_t total) const;
  // A second reservation, or a second id from gpu_lock, is expected to be another GPU.
  bool uses_reservations() const { return kind != lease::Kind::reservation && !details.keeps_numbering; }
  bool is_sublease() const { return kind == lease::Kind::sublease; }
  // It takes a part of a GPU, and nothing keeps it to that part of the memory.
  bool is_unlimited_share() const { return memory == 0 && share < kWholeGpu; }
  // The request that it tries first.
  LeaseRequest from_holds() const;
  // `details`, with what it asks for, as its files have them.
  lease::Details stored_details() const;
  // "0.2 of 1 GPU"
  Text<96> describe() const;
};

enum class LeaseResult {
  granted,
  shared,  // none was free, so it shares; see ShareWith
  busy,
  timed_out,
  interrupted,      // by a signal
  cancelled,        // by `gpushim cancel`
  holds_changed,    // so the terms must be worked out again
  holder_ended,     // the script for which it waited is gone
  unusable_gpu,     // a card of the pool does not work, so the pool was wrong
  lacks_memory,     // however long it might wait
  too_many_leases,  // for anyone to tell which GPUs are free
  cannot_store,     // the directory is missing, or cannot be written
};

struct Grant {
  LeaseResult result = LeaseResult::granted;
  Diagnostic error = {};  // unless it was granted or shared
  Span<int> positions = {};
  Span<Diagnostic> warnings = {};
  // These two are set if the process now holds the lease.
  uint64_t id = 0;
  LeaseReference lease = {};
  bool is_from_holds = false;
  int64_t waited = 0;  // nanoseconds, if the holds have changed

  bool has_gpus() const { return result == LeaseResult::granted || result == LeaseResult::shared; }
};

}  // namespace gpushim
