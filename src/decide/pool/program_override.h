// What becomes of a list that a program writes after it has been bound.
#pragma once

#include "decide/pool/make_pool.h"

namespace gpushim {

// Whether the two lists can be compared only by knowing which GPU each entry is.
bool needs_identity(const WrittenList& written, string_view assigned_list);
// Narrows `pool` to the written list, or leaves it whole with a warning that the list was overruled.
Pool apply_written_list(Arena& arena, Pool pool, const WrittenList& written, bool may_ask_driver);

}  // namespace gpushim
