// Who gave a process its rank variables, as far as its lineage tells.
#pragma once

#include "model/lineage.h"

namespace gpushim {

// How a variable reached the process.
struct VariablePath {
  int other_launchers = 0;    // that stand between the process and whoever set it
  bool is_left_over = false;  // it came with a job's environment, and no launcher of its own is above
};
VariablePath trace_variable(Lineage lineage, const Environment& environment, string_view variable);

// Whether the two variables first appear in the same process.
bool arrived_together(Lineage lineage, const Environment& environment, string_view one, string_view other);

// The process that all the ranks of a launch come from.
struct RankGiver {
  uint64_t id = 0;  // it is 0 outside this container
  bool is_launcher =
      false;  // it set the variable itself. A shell or a script may go on to start other launches.
};
// The lineage must have been read for `variable`, among others.
RankGiver find_rank_giver(Lineage lineage, string_view variable);

}  // namespace gpushim
