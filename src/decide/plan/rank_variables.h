// Finds the ranks among a process's variables.
#pragma once

#include "model/rank.h"

namespace gpushim {

// With a `rank_var`, only that variable can be a rank.
RankVariables read_ranks(Arena& arena, const Context& context, const Settings& settings);

}  // namespace gpushim
