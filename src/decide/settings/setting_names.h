// Settings by their names, as people write them in the site's file and in the Slurm plugin's option.
#pragma once

#include "model/settings.h"

namespace gpushim {

// "Cpu_Bind", "--cpu-bind" and "GPUSHIM_CPU_BIND" all become "cpu-bind".
Text<40> plain_name(string_view typed);

// Whether a plain name needs no value, as with "lock" and "wait".
bool can_stand_alone(string_view name);

// Whether it looks like a setting's name, but is none that this release knows, nor a near miss.
bool may_be_of_later_release(string_view typed);

struct NamedValue {
  Setting setting;
  SettingValue value;
};

// `value` is nothing where the name stands alone. `origin` starts an error's message.
Result<NamedValue> parse_named_setting(Arena& arena, string_view origin, string_view typed, Value value);

}  // namespace gpushim
