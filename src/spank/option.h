// The text of --gpushim=SETTINGS, and of the plugin's arguments in plugstack.conf.
#pragma once

#include "model/settings.h"

namespace gpushim::spank {

struct PluginOption {
  std::optional<bool> is_on;    // the last "on" or "off", if there is one
  Span<Change> variables = {};  // one for each setting that is named, with its last value
};

// Reads items such as "map=3,2,1,0,view=first". A comma ends a value only where "NAME=" or a word that can
// stand alone follows it, and never inside quotes. `origin` is what an error calls the text.
Result<PluginOption> parse_option(Arena& arena, string_view origin, string_view text);

}  // namespace gpushim::spank
