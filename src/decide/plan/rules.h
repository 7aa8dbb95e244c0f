// The ordered table that maps what a process inherited and its settings to an action.
#pragma once

#include "model/evidence.h"
#include "model/inheritance.h"
#include "model/rule.h"

namespace gpushim {

// When a rule may act. Until then the process is left as it is.
enum class When {
  at_once,
  // Early, unless it leases or the process is a launcher's worker. A lease waits for cuInit, because most
  // processes never use a GPU, and a worker waits because its launcher has yet to choose.
  if_certain,
  at_init,  // the process may still be given a rank
};

struct RuleGroup {
  When when;
  Span<Rule> rules;
};

// What a process sees if it is placed as this rank.
View view_of_rank(const Situation& situation, const Rank& rank);

// The whole table, with the launchers' own rules in their places. The first rule that applies decides, and
// the last one always applies.
Span<RuleGroup> rule_groups(Arena& arena);

Inheritance classify(Arena& arena, const Context& context, const Evidence& evidence,
                     const Settings& settings);

// The ranks of a process, as its saved assignment lists them.
string_view list_ranks_seen(Arena& arena, Span<RankVariable> variables);

}  // namespace gpushim
