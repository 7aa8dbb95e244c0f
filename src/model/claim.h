// What a lease is for, and who holds it. lease/files/format.h says how these are stored.
#pragma once

#include "base/text.h"

namespace gpushim::lease {

// The numbers of the first three are in the saved assignment.
enum class Kind {
  job,          // held by the workload itself
  sublease,     // a job's, on GPUs that its script holds
  usage,        // a rank's use of a GPU, recorded without asking
  hold,         // held by a keeper for another process
  reservation,  // held by a keeper for a time
  released,     // a hold or reservation that its keeper is about to drop
  newer,        // of a later format
  nameless,     // its file is gone, and its directory lock remains
  blanket,      // some other program's lock on the directory, which may hide any number of leases
  legacy,       // a symlink of the original gpu_lock
};

// The content of a lease's or a ticket's file. It may be missing, since a full file system takes names but no
// content.
struct Details {
  int pid = 0;
  uint64_t pid_namespace = 0;
  uint64_t started = 0;          // the process's start time, which tells it from a later one with its pid
  int words = 0;                 // of the command line
  int process_group = 0;         // only in a lease that the workers of its job may join
  bool goes_first = false;       // before its user's other waiters
  bool is_backfilled = false;    // it started on GPUs that were kept for a waiter
  int64_t until = 0;             // Unix time at which a reservation ends; 0 for never
  uint64_t seconds_allowed = 0;  // --time, which counts from the file's modification time
  int gpus = 0;                  // what was asked for
  uint32_t share = 0;
  uint64_t min_free = 0;  // in bytes, like the next
  uint64_t memory = 0;
  uint64_t hold_tag = 0;         // of holds from which a waiter could be served
  int64_t outer_uid = -1;        // its user, as seen from outside its user namespace
  bool keeps_numbering = false;  // taken through gpu_lock, whose callers use the driver's device numbers
  string_view user = {};
  string_view name = {};        // --name
  string_view allocation = {};  // the scheduler's job, or the container, that it belongs to
  string_view job = {};         // the id that `gpushim run --detach` printed
  // Anyone can read these files, so gpushim writes only the program's name, and no notebook. Files that
  // older releases wrote have the whole command line.
  string_view notebook = {};
  string_view command = {};
};

}  // namespace gpushim::lease
