// How programs choose their device. Nearly all ask for the count first, so one that selects by its rank looks
// like any other until it fails. What is known of them is therefore a table, checked against their sources.
#pragma once

#include "model/context.h"

namespace gpushim {

// Whether the program needs all of its node's GPUs in sight, in the order of the ranks.
bool selects_by_rank(const Context& context);

// JAX takes its local rank as its device, unless this variable lists others.
constexpr string_view kJaxDevices = "JAX_LOCAL_DEVICE_IDS";
bool is_python(const Program& program);

}  // namespace gpushim
