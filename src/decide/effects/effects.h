// The last value of the pipeline: every change that a binding makes to its process, as data. `explain` prints
// it, and bind/apply.h carries it out.
#pragma once

#include "decide/choose/assignment.h"

namespace gpushim {

struct Effects {
  Span<Change> changes = {};  // to the environment; the new saved assignment is among them

  // With an assignment:
  SavedAssignment saved = {};
  string_view saved_text = {};
  string_view visible = {};   // the new list
  string_view assigned = {};  // the entries of it that are this process's own
  int first_device = 0;       // the device number of the first of those

  Span<int> cpus = {};  // where to move the process; empty to leave it
  int numa = -1;

  Span<Diagnostic> warnings =
      {};                        // all of them, whether they are printed now or wait in the saved assignment
  Span<string_view> lines = {};  // what to print now
};

// For a log: the GPUs or "not bound", and why.
string_view describe_outcome(Arena& arena, const Facts& facts, const Assignment& assignment,
                             const Effects& effects);

Effects make_effects(Arena& arena, const Facts& facts, const Assignment& assignment);

}  // namespace gpushim
