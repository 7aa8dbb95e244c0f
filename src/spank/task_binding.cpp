#include "spank/task_binding.h"

#include <unistd.h>

#include <utility>

#include "base/catalogue.h"
#include "base/print.h"
#include "bind/directory_leases.h"
#include "decide/effects/collisions.h"
#include "model/vendor.h"
#include "node/observe.h"
#include "node/system/cpus.h"
#include "spank/containers.h"

namespace gpushim::spank {
namespace {

constexpr Message kUnbound{
    "static-unbound",
    "the library cannot enter '{}', which is static, setuid or not built for this glibc, "
    "so this task keeps all the GPUs that Slurm gave it",
    "start it through 'gpushim exec'"};

constexpr Message kUnboundInContainer{
    "static-unbound",
    "the library does not follow a task into a container, so this one keeps all the GPUs that Slurm gave it",
    "start the container through 'gpushim container --run'"};

// Whether the library would have left the task its GPUs at cuInit too, as it does a step's only task.
bool would_keep_its_gpus(Arena& arena, Context context, const Settings& settings) {
  context.stage = Stage::init;
  const Action action = make_plan(arena, context, {}, settings).action;
  return action == Action::adopt || action == Action::skip || action == Action::watch;
}

}  // namespace

cli::Target inspect_program(const char* name, char** environment) {
  // find_program searches this process's PATH, which is slurmstepd's. The task has one thread at this point.
  char** const slurms = std::exchange(environ, environment);
  const cli::Path found = cli::find_program(name);
  environ = slurms;
  // Slurm's last resort is the working directory.
  return cli::inspect_target(found.empty() ? cli::Path(name) : found);
}

const Binding* dry_run_task(Arena& arena, const Program& program, const Environment& environment,
                            bool was_asked) {
  Context context = observe(arena, environment, program, Stage::load, false);
  context.is_ambient = !was_asked && !asks_for_gpushim(environment);
  restore_site_file(context.site_file);
  DryRun task(context);
  NodeReader node(arena);
  PreviewedLeases leases(node);
  return bind(arena, task, node, leases);
}

string_view describe_placement(Arena& arena, const Binding& binding) {
  const Context& context = binding.facts.context;
  const VisibleList list = context.vendor->list_in(arena, context);
  return arena.concat(describe_outcome(arena, binding.facts, binding.assignment, binding.effects),
                      "; Slurm gave it ", list.text ? arena.concat('\'', *list.text, '\'') : "no list");
}

Result<Span<Change>> bind_by_environment(Arena& arena, const Binding& binding, bool was_asked,
                                         bool in_container) {
  const Facts& facts = binding.facts;
  const Context& context = facts.context;
  const Assignment& assignment = binding.assignment;
  const Effects& effects = binding.effects;
  if (assignment.outcome == Outcome::refused) return assignment.error;

  const bool warns = facts.settings.logs(LogLevel::warn);
  const bool is_postponed =
      assignment.outcome == Outcome::deferred || assignment.outcome == Outcome::needs_driver;
  if (is_postponed && warns && (was_asked || facts.plan.rank) &&
      !would_keep_its_gpus(arena, context, facts.settings))
    print_diagnostic(in_container ? diagnose(arena, kUnboundInContainer)
                                  : diagnose(arena, kUnbound, {context.program.words[0]}));
  if (!assignment.is_assigned()) return effects.changes;

  // The library holds these back until cuInit. Here only the job's option tells that the program uses GPUs.
  if (warns && was_asked) {
    std::ranges::for_each(effects.warnings, print_diagnostic);
    if (const Diagnostic crowding = predict_crowding(arena, context, effects.saved))
      print_diagnostic(crowding);
  }
  if (warns && facts.settings.mps() && facts.settings.set_by_user(Setting::mps))
    print_diagnostic(
        diagnose(arena, msg::kNoMps,
                 {"the library cannot enter it",
                  in_container ? "start MPS inside the container" : "start it through 'gpushim exec'"}));
  for (const string_view line : effects.lines) print_line(line);
  const long error = effects.cpus.empty() ? 0 : move_to(effects.cpus, effects.numa);
  if (error != 0 && warns)
    print_diagnostic(
        diagnose(arena, msg::kCpuBindFailed, {describe_cpus(arena, effects.cpus), describe_error(error)}));
  return effects.changes;
}

}  // namespace gpushim::spank
