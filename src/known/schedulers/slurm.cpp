#include "known/schedulers/slurm.h"

#include "base/catalogue.h"
#include "known/vendors/table.h"
#include "model/settings.h"
#include "model/vendor.h"

namespace gpushim::slurm {
namespace {

// Slurm numbers its batch, extern and interactive steps from the top of 32 bits.
constexpr uint64_t kFirstSpecialStep = 0xfffffff0;

// One item of a list of task counts: so many tasks on each of so many nodes.
struct Run {
  int tasks;
  int nodes;
};

Run take_run(string_view& list) {
  string_view item = take_until(list, ',');
  const int tasks = parse_int(take_until(item, '(')).value_or(0);
  if (item.empty()) return {tasks, 1};
  const bool well_formed = has_prefix(item, "x") && has_suffix(item, ")");
  const int nodes = well_formed ? parse_int(head(skip(item, 1), item.size() - 2)).value_or(0) : 0;
  return {nodes > 0 ? tasks : 0, nodes};
}

// "2", "a100:2", "gres/gpu=2" and "gres:gpu:a100:2" all end in their count.
int trailing_count(string_view request) {
  return parse_int(skip(request, request.find_last_of(":=") + 1)).value_or(0);
}

// The count that all nodes of a list such as "2(x3),1" have; 0 when they differ.
int common_task_count(string_view list) {
  const int tasks = take_run(list).tasks;
  while (!list.empty()) {
    if (take_run(list).tasks != tasks) return 0;
  }
  return tasks;
}

// The GPUs' part of a list such as "gres/gpu:verbose,map:0,1+gres/nic:closest".
string_view gpu_part_of(string_view bindings) {
  const size_t start = bindings.find("gpu:");
  string_view rest = start == string_view::npos ? "" : skip(bindings, start + 4);
  return take_until(rest, '+');
}

// The value of --gpu-bind, or the one that other options imply, such as "per_task:2"; empty when there is
// none. Options on srun's own command line reach the task only in SLURMD_TRES_BIND.
Text<32> gpu_binding(const Environment& environment) {
  string_view binding = gpu_part_of(environment["SLURMD_TRES_BIND"]);
  if (binding.empty()) binding = environment["SLURM_GPU_BIND"];
  if (binding.empty()) binding = gpu_part_of(environment["SLURM_TRES_BIND"]);
  return lower_case<32>(equals_ignoring_case(head(binding, 7), "verbose") ? skip(binding, 8) : binding);
}

}  // namespace

SlurmTask classify_task(string_view command_line, string_view parent_command_line, bool has_pty) {
  if (has_prefix(parent_command_line, "slurmstepd") && has_part(parent_command_line, ".batch")) {
    return SlurmTask::batch_script;
  }
  const string_view program = base_name(take_until(command_line, '\0'));
  bool interactive = has_pty && has_word("bash sh zsh dash ksh csh tcsh fish", program);
  while (!command_line.empty()) {
    const string_view argument = take_until(command_line, '\0');
    if (has_suffix(argument, "/slurm_script")) return SlurmTask::batch_script;
    interactive &= has_prefix(argument, "-");
  }
  return interactive ? SlurmTask::interactive_shell : SlurmTask::program;
}

string_view why_no_rank(const Context& context) {
  const SlurmTask task = context.slurm_task;
  const auto step = parse_number(context.environment["SLURM_STEP_ID"]);
  if (!step || task == SlurmTask::batch_script) return "a batch script is no rank";
  if (*step >= kFirstSpecialStep || task == SlurmTask::interactive_shell)
    return "an interactive shell is no rank";
  return {};
}

// Slurm's own row knows the task's binding, and the number of tasks. PALS itself gives a size.
string_view why_cray_rank_is_slurms(const Context& context) {
  const Environment& environment = context.environment;
  const bool is_echo = environment.has("SLURM_STEP_ID") && !environment.has("PALS_LOCAL_SIZE") &&
                       environment["SLURM_LOCALID"] ==
                           environment.find("PALS_LOCAL_RANKID").value_or(environment["PMI_LOCAL_RANK"]);
  return is_echo ? "Slurm set it, and its own variable says more" : "";
}

int tasks_on_node(string_view list, int node) {
  while (!list.empty()) {
    const Run run = take_run(list);
    if (run.tasks == 0 || node < run.nodes) return run.tasks;
    node -= run.nodes;
  }
  return 0;
}

int local_size(const Environment& environment) {
  const string_view list = environment["SLURM_STEP_TASKS_PER_NODE"];
  const auto node = parse_int(environment["SLURM_NODEID"]);
  return node ? tasks_on_node(list, *node) : common_task_count(list);
}

int gpus_per_task(const Environment& environment) {
  if (environment.has("SLURM_GPUS_PER_TASK")) return trailing_count(environment["SLURM_GPUS_PER_TASK"]);
  for (string_view requests = environment["SLURM_TRES_PER_TASK"]; !requests.empty();) {
    const string_view request = take_until(requests, ',');
    if (has_part(request, "gpu")) return trailing_count(request);
  }
  return 0;
}

TaskBinding task_binding(const Environment& environment, int gpus) {
  const Text<32> binding = gpu_binding(environment);
  const string_view kind = head(binding, binding.view().find_first_of(":,"));
  const int asked = kind == "per_task" ? trailing_count(binding) : gpus_per_task(environment);
  // Tasks that were given parts of one GPU are meant to share it.
  if (gpus == 1 && gave_parts_of_gpus(environment)) return {true, asked};
  const bool is_steps = environment.has("SLURM_STEP_GPUS");
  if (kind == "none") return {false, asked, false, is_steps};
  // `closest` gives a task the GPUs of its socket, and so does it to the other tasks there.
  if (kind == "closest") return {gpus == 1, asked, true, is_steps};
  // An explicit binding beats --gpus-per-task, but a count that does not fit is left over from an outer step.
  if (has_word("map map_gpu mask mask_gpu", kind) || (kind == "single" && gpus == 1)) return {true, asked};
  if (asked > 0) return {gpus == asked, asked};
  return {!kind.empty() || (environment.has("SLURM_NTASKS_PER_GPU") && gpus == 1), 0, false, is_steps};
}

string_view cpu_masks(const Environment& environment) { return environment["SLURM_CPU_BIND_LIST"]; }

bool gave_gpus(const Environment& environment) {
  return environment.has("SLURM_JOB_GPUS") || environment.has("SLURM_STEP_GPUS");
}

bool is_job_without_gpus(const Environment& environment) {
  return environment.has("SLURM_JOB_ID") && !gave_gpus(environment) && !gave_parts_of_gpus(environment) &&
         parse_int(environment["SLURM_GPUS_ON_NODE"]).value_or(0) == 0;
}

bool chooses_gpus_of_tasks(const Context& context) {
  const Environment& environment = context.environment;
  return context.program.name == "srun" && (!environment.has("SLURM_JOB_ID") || gave_gpus(environment));
}

// srun takes its count from the job and from variables as well as from its command line.
RankCount tasks_asked_for(Arena& arena, const Context& context) {
  return diagnose(arena, msg::kCountUncertain, {context.program.name, "Slurm decides that"});
}

// This is for an srun that a leased script or mpirun starts. Its tasks inherit the wish for a lease, and
// would queue for GPUs that their own job holds until they end.
void set_up(Arena& arena, const Context& context, const LauncherSetup& setup) {
  const bool waits_for_leases = setup.settings.get<int64_t>(Setting::wait) > 0;
  if (setup.lease_saved.empty() || !waits_for_leases || !chooses_gpus_of_tasks(context)) return;
  setup.changes.push({spec_of(Setting::wait).variable, "0"});
  setup.warnings.push(diagnose(arena, msg::kRunBeforeSrun));
}

bool is_only_task_of_step(const Context& context) {
  const Environment& environment = context.environment;
  return environment.has("SLURM_STEP_GPUS") &&
         common_task_count(environment["SLURM_STEP_TASKS_PER_NODE"]) == 1 &&
         parse_int(environment["SLURM_TASK_PID"]) == context.pid;
}

bool gave_parts_of_gpus(const Environment& environment) {
  const auto has_share = [&](const Vendor* vendor) { return environment.has(vendor->slurm_share_variable); };
  return parse_int(environment["SLURM_SHARDS_ON_NODE"]).value_or(0) > 0 ||
         (environment.has("SLURM_JOB_ID") && std::ranges::any_of(vendors(), has_share));
}

// mpirun's daemon is one Slurm task, and gets one task's GPUs. It is started by srun, which reads these
// variables; Open MPI 5 ignores plm_slurm_args, and srun refuses a larger --gpus-per-task.
void give_daemons_all_gpus(Arena& arena, const Environment& environment, const LauncherSetup& setup) {
  const int per_task = gpus_per_task(environment);
  if (per_task > 0 || environment.has("SLURM_GPU_BIND")) setup.changes.push({"SLURM_GPU_BIND", "none"});
  const string_view task_counts = environment["SLURM_TASKS_PER_NODE"];
  if (per_task == 0 || task_counts.empty()) return;
  const int tasks = common_task_count(task_counts);
  if (tasks == 0) setup.warnings.push(diagnose(arena, msg::kUnevenNodes, {task_counts}));
  if (tasks <= 1) return;
  const string_view request = environment["SLURM_GPUS_PER_TASK"];
  const string_view type = head(request, request.rfind(':') + 1);
  setup.set_default(environment, "SLURM_GPUS_PER_NODE", arena.concat(type, int64_t{per_task} * tasks));
}

}  // namespace gpushim::slurm
