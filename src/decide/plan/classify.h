// Classifies what a process has inherited. The table in rules.h then says what to do about it.
#pragma once

#include "model/evidence.h"
#include "model/inheritance.h"

namespace gpushim {

Inheritance classify(Arena& arena, const Context& context, const Evidence& evidence,
                     const Settings& settings);

// The ranks of a process, as its saved assignment lists them.
string_view list_ranks_seen(Arena& arena, Span<RankVariable> variables);

}  // namespace gpushim
