#include "known/launchers/ray.h"

#include "base/catalogue.h"
#include "model/vendor.h"

namespace gpushim::ray {

bool is_worker(const Environment& environment) { return environment.has(kRayletPidVariable); }

bool is_child_of_raylet(const Context& context) {
  return parse_int(context.environment[kRayletPidVariable]) == context.parent_pid;
}

// Ray reads its switches in this way.
bool leaves_choice_to_program(const Context& context) {
  return has_word("1 true", lower_case<8>(context.environment[context.vendor->ray_opt_out_variable]));
}

// vLLM fails there without any call of the driver. But first it sets this variable for that backend.
Diagnostic check_new_variable(Arena& arena, const Context& context, string_view name) {
  const Environment& environment = context.environment;
  if (name != "VLLM_ENABLE_V1_MULTIPROCESSING" || !is_worker(environment) ||
      environment[context.vendor->ray_train_variable] != "0" ||
      environment.has(spec_of(Setting::view).variable))
    return {};
  const int rank = parse_int(environment[kLocalRank]).value_or(0);
  const int gpus = count_entries(environment[context.vendor->list_variable]);
  return rank >= gpus ? diagnose(arena, msg::kRayWorkerSeesOneGpu, {rank, gpus}) : Diagnostic();
}

void hand_over(Arena& /*arena*/, const Context& context, const Handover& handover) {
  const Environment& environment = context.environment;
  const string_view view_variable = spec_of(Setting::view).variable;
  const bool is_view_of_run = environment[kViewOfRunVariable] == "1";
  // With run's default out of that variable, the workers can tell if a runtime_env sets it.
  if (context.program.name == "raylet" && is_view_of_run && handover.settings.view() == View::rank) {
    handover.changes.push({view_variable, {}});
    handover.changes.push({kViewOfRunVariable, "0"});
  }
  if (!is_worker(environment)) return;
  // Ray Train shows every worker all the GPUs of its trainer, which is just what the view `rank` asks for.
  if (is_view_of_run || !environment.has(view_variable) || handover.settings.view() != View::rank)
    handover.set_default(environment, context.vendor->ray_train_variable, "0");
  // Recent releases show every GPU to a task that asked for none.
  handover.set_default(environment, "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "1");
}

}  // namespace gpushim::ray
