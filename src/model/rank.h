// The ranks that launchers have given a process.
#pragma once

#include "model/launcher.h"

namespace gpushim {

// A process's number among the ranks of its launch on this node.
struct Rank {
  const Launcher* launcher = &kUnlistedLauncher;
  string_view variable = {};
  int number = 0;
  int size = 0;    // 0: unknown
  int before = 0;  // ranks of the job's earlier launches on this node

  // Distinct across those launches too.
  int on_node() const { return before + number; }
};

// A rank variable that is set. Nested launchers leave several, and some are not ranks at all.
struct RankVariable {
  Rank rank;
  string_view value;
  bool is_rank = false;
  bool is_live = true;               // its launcher has started this process, or an ancestor
  int other_launchers = 0;           // that stand between that launcher and this process
  string_view ignored_because = {};  // empty for the one that is used
};

struct RankVariables {
  Span<RankVariable> all;  // in the order of the launchers' table
  Diagnostic error;        // the first one that would count is no number

  // The innermost that is a live rank.
  std::optional<Rank> first_rank() const;
};

// One rank's use of one GPU.
struct GpuUse {
  int rank;
  string_view gpu;  // a name that is the same in all ranks
  bool is_own;      // the GPU is part of that rank's assignment
};

}  // namespace gpushim
