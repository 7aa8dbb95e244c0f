// CPython copies the environment as it starts, and PyTorch counts devices from that copy.
#pragma once

#include "base/text.h"

namespace gpushim::python {

// Brings os.environ in line with the variables that gpushim writes, if this process runs CPython. Uses the
// dynamic loader, so no lock of gpushim's may be held.
void update_environ();
// From the next update on, calls `listener` whenever Python code is about to set a variable.
using VariableListener = void (*)(string_view name, string_view value);
void listen_for_variables(VariableListener listener);
// The same for one more listener, from before CPython has started. Uses the dynamic loader.
void listen_from_start(VariableListener listener);

}  // namespace gpushim::python
