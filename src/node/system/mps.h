// Whether an MPS daemon is there.
#pragma once

#include "base/arena.h"

namespace gpushim {

// `directory` holds the daemon's sockets. The daemon does not notice the question.
bool has_mps_daemon(Arena& arena, string_view directory);

}  // namespace gpushim
