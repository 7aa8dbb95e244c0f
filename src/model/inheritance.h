// What a process has inherited from its parent, in the terms that the rules ask about.
#pragma once

#include "model/record.h"

namespace gpushim {

enum class RecordState {
  absent,
  foreign,  // made on another host or in another Slurm job
  valid,
};

enum class RankState {
  absent,
  same,   // the record was made for it
  fresh,  // no record accounts for it
};

// The list, against what a valid record says that gpushim wrote.
enum class ListState { unchanged, narrowed, replaced, removed };

struct Inheritance {
  RecordState record_state = RecordState::absent;
  RankState rank_state = RankState::absent;
  ListState list_state = ListState::unchanged;
  bool settings_changed = false;  // those that move ranks, since a valid record was made

  Record record = {};               // unless it is absent
  bool lease_is_elsewhere = false;  // a foreign record's lease is for this job, but on another node
  Scope scope = {};                 // this process's own
  RankVariables variables = {};
  std::optional<Rank> fresh_rank = {};
  VisibleList list = {};       // with the narrowing of a foreign record undone
  bool list_restored = false;  // so it differs from the environment's

  bool is_valid() const { return record_state == RecordState::valid; }
  bool has_lease() const { return is_valid() && record.lease; }
  bool list_is(ListState state) const { return is_valid() && list_state == state; }
  // The fresh one, or else the one for which a valid record was made.
  std::optional<Rank> rank() const { return rank_state == RankState::same ? record.rank : fresh_rank; }
};

}  // namespace gpushim
