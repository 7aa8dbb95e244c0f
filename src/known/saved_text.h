// The saved assignment as the text of its variable.
#pragma once

#include "model/saved_assignment.h"

namespace gpushim {

// Reads this release's saved assignments and those of earlier ones. Nothing for any other text.
std::optional<SavedAssignment> parse_saved(Arena& arena, string_view text);
// Without warnings, the text holds nothing that a shell would act on.
string_view write_saved(Arena& arena, const SavedAssignment& saved);

}  // namespace gpushim
