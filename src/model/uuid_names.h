// Which GPU a UUID names, as people write them: in any case, and perhaps abbreviated.
#pragma once

#include "base/gpu.h"

namespace gpushim {

// `text` begins with its GPU- or MIG-.
bool uuid_names(string_view text, const Gpu& gpu);

}  // namespace gpushim
