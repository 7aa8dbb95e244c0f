// Passes this process's command line on to another of gpushim's programs.
#pragma once

#include "base/text.h"

namespace gpushim::cli {

// Whether the program was started as gpu_lock, which is a link to gpushim.
bool is_gpu_lock(int count, char** arguments);
// Becomes `program`, a file in the library directory. Returns errno if it cannot.
int hand_over(string_view program, int count, char** arguments);
// Becomes lib/gpushim/commands, or says why it cannot and returns an exit status.
int hand_over_to_commands(int count, char** arguments);

}  // namespace gpushim::cli
