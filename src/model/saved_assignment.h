// The saved assignment, GPUSHIM_ASSIGNMENT: what a bound process tells its children.
#pragma once

#include "model/claim.h"
#include "model/rank.h"
#include "model/settings.h"
#include "model/visible_list.h"

namespace gpushim {

// Why a process has its GPUs. The numbers are in the saved assignment.
enum class AssignedBy {
  nothing = 0,
  rank = 1,     // placed by its rank, or adopted as its launcher gave them
  portion = 2,  // it is a launcher that is itself a rank, and its own ranks divide them
  lease = 3,
};

// Where a saved assignment holds.
struct Scope {
  uint64_t host = 0;  // a hash of its name
  uint64_t job = 0;   // Slurm's id plus one; 0 outside Slurm
  uint64_t step = 0;  // likewise
};

// Enough for a child to hold the same lease as its parent.
struct LeaseReference {
  string_view uuids = {};  // with commas between; empty without a lease
  uint64_t share = 0;
  lease::Kind kind = lease::Kind::job;
  uint64_t inode = 0;
  uint64_t file_fd = 0;
  uint64_t directory_fd = 0;

  explicit operator bool() const { return !uuids.empty(); }
};

// --memory on each GPU of a job. The processes that have a limit with the same id draw on one budget.
struct MemoryLimit {
  uint64_t id = 0;
  uint64_t bytes = 0;
};

// 0 for none.
inline uint64_t least_of(Span<MemoryLimit> limits) {
  return limits.empty() ? 0 : std::ranges::min(limits, {}, &MemoryLimit::bytes).bytes;
}

struct SavedAssignment {
  string_view vendor_tag = {};
  Scope scope = {};
  uint64_t id = 0;  // names the lease or the rank usage of this process and its children
  AssignedBy assigned_by = AssignedBy::nothing;
  AssignedBy parent_assigned_by = AssignedBy::nothing;  // for an assignment that is a part of another
  bool has_rank = false;
  Rank rank = {};
  string_view ranks_seen = {};        // every rank that the process had, so that a child can tell a new one
  string_view launcher_command = {};  // if the process is a launcher
  uint64_t settings_digest = 0;
  bool may_overlap = false;  // other ranks of the job may be on these GPUs
  View view = View::only;
  int pool_size = 0;
  int presumed_gpus = 0;    // on the node, if only the kernel's listing said so
  int exclusive_ranks = 0;  // how many ranks can have GPUs of their own; 0 if gpushim did not place this one
  bool means_to_share = false;   // the user has said which ranks go on one GPU, or they use MPS
  VisibleList before = {};       // the pool, before --devices
  string_view visible = {};      // the list as gpushim wrote it
  bool pci_order = false;        // for `visible`
  string_view assigned = {};     // the entries of `visible` that are this process's own
  uint64_t nic_digest = 0;       // of the value that --nic set, to tell it from one of the user's
  string_view launch_gpus = {};  // the entries that the ranks of its launch have between them
  LeaseReference lease = {};
  Span<MemoryLimit> memory_limits = {};  // of its lease, and of each lease that this is a part of
  Span<Diagnostic> warnings = {};        // they wait here for a process that starts the driver

  // Whether --unranked spread chose the GPU. Only then do other processes of a job share a lease's GPU.
  bool is_spread() const { return assigned_by == AssignedBy::lease && may_overlap; }
};

}  // namespace gpushim
