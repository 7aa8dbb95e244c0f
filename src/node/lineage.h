// Reads a process's lineage from /proc.
#pragma once

#include "known/rank_origin.h"
#include "model/lineage.h"

namespace gpushim {

// For the launchers' rank variables. It is empty unless several of them are set, since one has no rival.
Lineage read_lineage_of_ranks(Arena& arena, const Environment& environment);
// `variable` holds this process's rank, and may be typed in any letter case.
RankGiver identify_rank_giver(Arena& arena, string_view variable);

}  // namespace gpushim
