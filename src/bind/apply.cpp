#include "bind/apply.h"

#include "base/catalogue.h"
#include "base/print.h"
#include "bind/environ.h"
#include "bind/job_descriptor.h"
#include "node/system/cpus.h"

namespace gpushim {

bool apply(Arena& arena, const Facts& facts, const Effects& effects) {
  for (const string_view line : effects.lines) print_line(line);
  const long error = effects.cpus.empty() ? 0 : move_to(effects.cpus, effects.numa);
  if (error != 0 && facts.settings.logs(LogLevel::warn))
    print_diagnostic(
        diagnose(arena, msg::kCpuBindFailed, {describe_cpus(arena, effects.cpus), describe_error(error)}));
  if (facts.plan.action == Action::lease && effects.saved.lease) publish_job_variables(arena, facts, effects);
  List<Change> changes(arena, effects.changes);
  // It is missing where it has come from the job's descriptor, and children need it with the assignment.
  const string_view directory = spec_of(Setting::lock_dir).variable;
  if (const Value value = facts.context.environment.find(directory);
      value && !current_environment().has(directory))
    changes.push({directory, value});
  return write_environment(arena, changes, facts.context.stage == Stage::load);
}

}  // namespace gpushim
