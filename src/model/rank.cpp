#include "model/rank.h"

namespace gpushim {

std::optional<Rank> RankVariables::first_rank() const {
  const RankVariable* innermost = nullptr;
  for (const RankVariable& variable : all) {
    const bool is_further_in = innermost == nullptr || variable.other_launchers < innermost->other_launchers;
    if (variable.is_rank && variable.is_live && is_further_in) innermost = &variable;
  }
  return innermost != nullptr ? std::optional(innermost->rank) : std::nullopt;
}

}  // namespace gpushim
