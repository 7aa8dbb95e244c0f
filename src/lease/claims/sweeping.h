// Removes dead files, and counts those that only someone else can remove.
#pragma once

#include "lease/files/locked_file.h"

namespace gpushim::lease {

// Counts files, and finds the user who owns most of them, if one does (Boyer and Moore's majority vote).
struct OwnerTally {
  int files = 0;
  uid_t leader = 0;
  int lead = 0;

  void add(uid_t owner) {
    ++files;
    if (lead == 0) leader = owner;
    lead += owner == leader ? 1 : -1;
  }
};

struct Sweeper {
  bool sweeps_lines = true;
  int removed = 0;
  OwnerTally left = {};

  // Both do nothing to what is alive.
  void sweep(const ProbedFile& file);
  // For a name that is neither a claim's nor a ticket's.
  void sweep_other(int directory, const char* name);
};

}  // namespace gpushim::lease
