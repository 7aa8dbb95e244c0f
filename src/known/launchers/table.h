// The table of launchers.
#pragma once

#include "model/launcher.h"

namespace gpushim {

// Innermost first: when neither a saved assignment nor the lineage says which rank is new, the first row with
// one wins.
Span<Launcher> launchers();
// The row with this key, or else kUnlistedLauncher.
const Launcher& launcher_with_key(string_view key);

// `words` is null-terminated, or null when the command line is unknown.
Program identify_program(const char* const* words);

}  // namespace gpushim
