// Carries the saved assignment to the children of a Go program.
//
// Go copies the environment from where the kernel put it, so it never sees a variable that gpushim adds, nor
// any change after it has started. Its children do inherit descriptors, so the saved assignment goes into a
// file in memory.
#pragma once

#include "model/visible_list.h"

namespace gpushim {

// `seen` is the list as the host will go on handing it to its children.
void pass_saved_by_descriptor(Arena& arena, string_view saved, string_view seen);

// If the parent passed a saved assignment in that way, puts it into the environment as if it had been
// inherited. It costs other processes one system call.
void take_saved_from_descriptor();

}  // namespace gpushim
