#include "bind/apply.h"

#include "base/catalogue.h"
#include "base/print.h"
#include "bind/environ.h"
#include "node/system/cpus.h"

namespace gpushim {

bool apply(Arena& arena, const Facts& facts, const Effects& effects) {
  for (const string_view line : effects.lines) print_line(line);
  const long error = effects.cpus.empty() ? 0 : move_to(effects.cpus, effects.numa);
  if (error != 0 && facts.settings.logs(LogLevel::warn))
    print_diagnostic(
        diagnose(arena, msg::kCpuBindFailed, {describe_cpus(arena, effects.cpus), describe_error(error)}));
  return write_environment(arena, effects.changes, facts.context.stage == Stage::load);
}

}  // namespace gpushim
