// What a process has inherited from its parent, in the terms that the rules ask about.
#pragma once

#include "model/saved_assignment.h"

namespace gpushim {

enum class SavedState {
  absent,
  foreign,  // made on another host or in another Slurm job
  valid,
};

enum class RankState {
  absent,
  same,   // the saved assignment was made for it
  fresh,  // no saved assignment accounts for it
};

// The list, against what a valid saved assignment says that gpushim wrote.
enum class ListState { unchanged, narrowed, replaced, removed };

struct Inheritance {
  SavedState saved_state = SavedState::absent;
  RankState rank_state = RankState::absent;
  ListState list_state = ListState::unchanged;
  bool settings_changed = false;  // those that move ranks, since a valid saved assignment was made

  SavedAssignment saved = {};       // unless it is absent
  bool lease_is_elsewhere = false;  // a foreign saved assignment's lease is for this job, but on another node
  Scope scope = {};                 // this process's own
  RankVariables variables = {};
  std::optional<Rank> fresh_rank = {};
  VisibleList list = {};       // with the narrowing of a foreign saved assignment undone
  bool list_restored = false;  // so it differs from the environment's

  bool is_valid() const { return saved_state == SavedState::valid; }
  bool has_lease() const { return is_valid() && saved.lease; }
  bool list_is(ListState state) const { return is_valid() && list_state == state; }
  // The fresh one, or else the one for which a valid saved assignment was made.
  std::optional<Rank> rank() const { return rank_state == RankState::same ? saved.rank : fresh_rank; }
};

}  // namespace gpushim
