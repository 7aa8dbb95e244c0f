// One row of the table that decides what to do with a process. decide/plan/rules.cpp has the table, and a
// launcher that chooses GPUs by itself brings rules of its own.
#pragma once

#include "model/evidence.h"
#include "model/inheritance.h"

namespace gpushim {

enum class Action {
  refuse,
  skip,   // leave the process alone
  watch,  // the same, but report ranks that pile up
  defer,  // it is too early for the rule's own action
  keep,   // the inherited assignment stands
  adopt,  // a scheduler has chosen already, so the whole pool is the assignment
  place,  // by rank
  lease,
  hold,           // lease for a script, and not for this process
  look,           // only make the pool
  discard_saved,  // not final: the later rules decide as if there were no saved assignment
};

// Where the GPUs to choose from are listed. A list that the program wrote may narrow `assignment` and
// `parents_list`.
enum class PoolFrom {
  list,              // the process's list as it is now
  assignment,        // what the parent was assigned
  parents_list,      // what the parent saw
  before_narrowing,  // what the parent chose from
  parents_pool,      // the same, where that was itself an assignment, to which the choice still belongs
  node,              // every GPU, whatever the list says
};

// What to take back of an inherited saved assignment, if nothing is assigned in its place.
enum class Undo { unless_it_holds, never, always };

// All that a rule may ask.
struct Situation {
  const Context& context;
  const Evidence& evidence;
  const Settings& settings;
  const Inheritance& inherited;
  const Launcher* worker_of;  // the launcher that chooses this process's GPUs; null if none does

  bool locks() const { return settings.policy() == Policy::lock; }
};

struct Rule {
  string_view name;
  bool (*applies)(const Situation&);
  Action action;
  string_view reason = {};  // for people, where the action does not give one
  Diagnostic (*diagnose)(Arena&, const Situation&) = nullptr;  // a refusal's error, or else a warning
  PoolFrom pool_from = PoolFrom::list;
  bool (*spreads)(const Situation&) = nullptr;  // whether its lease follows --unranked spread
  Undo undo = Undo::unless_it_holds;
  bool reads_ranks = true;  // the first rules apply whatever the rank variables say
  bool for_worker = false;  // the launcher chose the list, so --devices is not applied to it
};

}  // namespace gpushim
