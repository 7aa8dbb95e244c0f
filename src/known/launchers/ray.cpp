#include "known/launchers/ray.h"

#include "base/catalogue.h"
#include "model/rule.h"
#include "model/vendor.h"

namespace gpushim::ray {
namespace {

using S = const Situation&;

// Whether this is the worker's own process.
bool is_child_of_raylet(const Context& context) {
  return parse_int(context.environment[kRayletPidVariable]) == context.parent_pid;
}

// Ray reads its switches in this way.
bool is_switched_on(const Environment& environment, string_view name, bool by_default) {
  return environment.find(name) ? has_word("1 true", lower_case<8>(environment[name])) : by_default;
}

bool is_left_to_ray(S s) { return s.worker_of != nullptr && s.worker_of->is_worker == is_worker; }

// Ray gives a job's entrypoint no list, and the ordinary rules then apply.
bool has_chosen(S s) { return is_left_to_ray(s) && s.inherited.list.text; }

constexpr Rule kRules[] = {
    {.name = "Ray does not choose",
     .applies = [](S s) { return is_left_to_ray(s) && leaves_choice_to_program(s.context); },
     .action = Action::skip,
     .reason = "Ray was told to leave the choice to the program",
     .reads_ranks = false},
    {.name = "CUDA before Ray's choice",
     .applies = [](S s) { return is_left_to_ray(s) && !has_chosen(s) && is_child_of_raylet(s.context); },
     .action = Action::skip,
     .reason = "Ray has not given it a GPU",
     .diagnose = [](Arena& arena, S) { return diagnose(arena, msg::kRayHasNotChosen); },
     .reads_ranks = false},
    {.name = "Ray hid the GPUs",
     .applies = [](S s) { return has_chosen(s) && hides_all_gpus(s.inherited.list.text); },
     .action = Action::skip,
     .reason = "Ray hid every GPU",
     .diagnose = [](Arena& arena, S) { return diagnose(arena, msg::kRayHidGpus); },
     .reads_ranks = false},
    {.name = "child of a Ray worker",
     .applies = [](S s) { return has_chosen(s) && s.inherited.list_is(ListState::unchanged); },
     .action = Action::keep,
     .reads_ranks = false,
     .for_worker = true},
    {.name = "Ray chose within a lease",
     .applies =
         [](S s) {
           return has_chosen(s) && s.inherited.has_lease() && s.inherited.list_is(ListState::narrowed);
         },
     .action = Action::adopt,
     .reason = "given by Ray",
     .reads_ranks = false,
     .for_worker = true},
    {.name = "Ray chose anew",
     .applies = [](S s) { return has_chosen(s) && s.inherited.is_valid(); },
     .action = Action::discard_saved},
    {.name = "lock within Ray's choice",
     .applies = [](S s) { return has_chosen(s) && s.locks(); },
     .action = Action::lease,
     .reads_ranks = false,
     .for_worker = true},
    {.name = "Ray's choice",
     .applies = has_chosen,
     .action = Action::adopt,
     .reason = "given by Ray",
     .reads_ranks = false,
     .for_worker = true},
};

}  // namespace

Span<Rule> rules() { return kRules; }

bool is_worker(const Environment& environment) { return environment.has(kRayletPidVariable); }

bool leaves_choice_to_program(const Context& context) {
  return is_switched_on(context.environment, context.vendor->ray_opt_out_variable, false);
}

bool widens_lists(const Context& context) {
  string_view switches = context.vendor->ray_train_variables;
  return is_switched_on(context.environment, take_until(switches, ' '), true);
}

// vLLM fails there without any call of the driver. But first it sets this variable for that backend.
Diagnostic check_new_variable(Arena& arena, const Context& context, string_view name) {
  const Environment& environment = context.environment;
  if (name != "VLLM_ENABLE_V1_MULTIPROCESSING" || !is_worker(environment) || widens_lists(context) ||
      environment.has(spec_of(Setting::view).variable))
    return {};
  const int rank = parse_int(environment[kLocalRank]).value_or(0);
  const int gpus = count_entries(environment[context.vendor->list_variable]);
  return rank >= gpus ? diagnose(arena, msg::kRayWorkerSeesOneGpu, {rank, gpus}) : Diagnostic();
}

void set_up(Arena& /*arena*/, const Context& context, const LauncherSetup& setup) {
  const Environment& environment = context.environment;
  if (!is_worker(environment)) return;
  // Ray Train shows every worker all the GPUs of its trainer, which is just what the view `rank` asks for.
  if (!setup.settings.set_by_user(Setting::view) || setup.settings.view() != View::rank) {
    for (string_view switches = context.vendor->ray_train_variables; !switches.empty();)
      setup.set_default(environment, take_until(switches, ' '), "0");
  }
  // Recent releases show every GPU to a task that asked for none.
  setup.set_default(environment, "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "1");
}

}  // namespace gpushim::ray
