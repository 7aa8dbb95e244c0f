// The ordered table that maps what a process inherited, its policy and its stage to an action.
#pragma once

#include "decide/plan/inheritance.h"

namespace gpushim {

enum class Action {
  refuse,
  skip,   // leave the process alone
  defer,  // decide at cuInit
  keep,   // the inherited assignment stands
  adopt,  // a scheduler has chosen already, so the whole pool is the assignment
  place,  // by rank
  lease,
  hold,            // lease for a script, and not for this process
  look,            // only make the pool
  discard_record,  // not final: the later rules decide as if there were no record
};

// Where the GPUs to choose from are listed. A list that the program wrote may narrow `assignment` and
// `parents_list`.
enum class PoolFrom {
  list,              // the process's list as it is now
  assignment,        // what the parent was assigned
  parents_list,      // what the parent saw
  before_narrowing,  // what the parent chose from
  node,              // every GPU, whatever the list says
};

// All that a rule may ask.
struct Situation {
  const Context& context;
  const Evidence& evidence;
  const Settings& settings;
  const Inheritance& inherited;
};

struct Rule {
  string_view name;
  bool (*applies)(const Situation&);
  Action action;
  string_view reason = {};  // for people, where the action does not give one
  Diagnostic (*diagnose)(Arena&, const Situation&) = nullptr;  // a refusal's error, or else a warning
  PoolFrom pool_from = PoolFrom::list;
  bool reads_ranks = true;  // the first rules apply whatever the rank variables say
  bool for_worker = false;  // the launcher chose the list, so --devices is not applied to it
};

// The first rule that applies decides. The last one always applies.
Span<Rule> rules();

// Whether --unranked spread decides how this process leases, if it has no rank.
bool spreads(const Context& context, const Settings& settings);

}  // namespace gpushim
