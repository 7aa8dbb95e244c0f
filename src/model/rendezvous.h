// How the ranks of one launch tell each other their CPUs, for --map closest. lease/launches/rendezvous_file.h
// holds the rendezvous, and closest.h says what follows from it.
#pragma once

#include "base/arena.h"

namespace gpushim {

struct Pinning {
  int rank;
  string_view cpus;  // "0-7,32-39"
};

struct Arrival {
  string_view rank_variable;  // tells which ancestor is the launcher
  uint64_t subject;           // ranks of one launcher meet only if they divide the same GPUs in the same way
  int size;                   // how many ranks to wait for; 0 if unknown
  int rank;
  Span<Pinning> known;  // this rank's, and the others' if the launcher has published them
};

// It is empty if the ranks could not meet. Otherwise it has the arriving rank, and each rank once. Every rank
// sees the same ranks on time, and the same late ones before itself.
struct Rendezvous {
  Span<Pinning> on_time = {};
  Span<Pinning> late = {};  // in the order of their arrival
  long error = 0;           // why they could not meet, as a negated errno
};

}  // namespace gpushim
