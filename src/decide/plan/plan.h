// The third value of the pipeline: what kind of decision a process needs, before any GPU is looked at.
#pragma once

#include "decide/plan/rules.h"
#include "decide/pool/make_pool.h"
#include "model/pool.h"

namespace gpushim {

struct Plan {
  const Rule* rule = nullptr;             // the one that decided
  const Rule* discarding_rule = nullptr;  // the one that set a valid saved assignment aside before that
  Action action = Action::refuse;         // the rule's, unless it is too early for that
  string_view reason = {};                // for people, where the action does not give one
  Diagnostic diagnostic = {};             // a refusal's error, or else a warning

  Span<RankVariable> rank_variables = {};
  std::optional<Rank> rank = {};  // the rank to place, or that takes the lease
  View view = View::only;
  Scope scope = {};
  std::optional<SavedAssignment> saved = {};  // the inherited one, if it still holds
  // Why the parent has its GPUs, if the pool is the parent's assignment.
  AssignedBy parent_assigned_by = AssignedBy::nothing;

  bool spreads = false;  // its lease follows --unranked spread

  RankCount ranks_asked_for = 0;  // by the launcher that `gpushim run` is about to start

  bool makes_pool = false;
  PoolQuery pool = {};
  Needs needs = {};
  // What to undo of a saved assignment that does not hold, if nothing is assigned in its place.
  bool restores_list = false;
  bool drops_saved = false;

  // Whether it leases some of the GPUs that its job has leased already.
  bool divides_lease() const { return action == Action::lease && parent_assigned_by == AssignedBy::lease; }
  // Whether it is a worker that only gets one of those GPUs to use, and is no job of its own.
  bool spreads_within_lease() const { return spreads && divides_lease(); }
};

Plan make_plan(Arena& arena, const Context& context, const Evidence& evidence, const Settings& settings);

// The rank that the innermost launcher gave this process, whatever the policy makes of it.
std::optional<Rank> own_rank(Arena& arena, const Context& context, const Settings& settings);

}  // namespace gpushim
