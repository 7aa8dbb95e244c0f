// A process and its ancestors, as far as they tell who gave it its rank variables. The variables alone
// cannot: a process inherits those of every launcher above it, and a job those of whoever submitted it.
#pragma once

#include "model/environment.h"
#include "model/program.h"

namespace gpushim {

struct Ancestor {
  int pid = 0;
  uint64_t start_time = 0;
  Program program = {};           // empty if it is hidden
  Environment started_with = {};  // only the variables that were asked about; none if they cannot be read
};

// The process itself first, and then its parent, up to the first that started with none of those variables.
// A fork that has not executed a program counts as its parent.
using Lineage = Span<Ancestor>;

}  // namespace gpushim
