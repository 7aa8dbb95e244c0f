// Gathers a process's settings from all their sources.
#pragma once

#include "model/settings.h"

namespace gpushim {

Settings read_settings(Arena& arena, const Context& context);

}  // namespace gpushim
