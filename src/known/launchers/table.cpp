// The launchers. To add one, add a row above the launchers that usually start it.
#include "known/launchers/table.h"
#include "known/launchers/command_line.h"
#include "known/launchers/open_mpi.h"
#include "known/launchers/ray.h"
#include "known/launchers/spark.h"
#include "known/schedulers/slurm.h"

namespace gpushim {
namespace {

bool starts_xdist_workers(const Program& pytest) {
  const Span<const char*> arguments = pytest.arguments;
  for (size_t i = 0; i < arguments.size(); ++i) {
    string_view count = arguments[i];
    if (!has_prefix(count, "-n") && !has_prefix(count, "--numprocesses")) continue;
    count = skip(count, count[1] == 'n' ? 2 : count.find('='));
    if (count.empty() && i + 1 < arguments.size()) count = arguments[i + 1];
    return count != "0" && count != "=0";
  }
  return false;
}

// Other programs are called accelerate, flux, parallel and ray too. For those names, the command line must
// also look like the launcher's.
bool is_accelerate_or_torchrun(const Program& program) {
  return program.name != "accelerate" || program.has_argument("launch test env config");
}

bool is_gnu_parallel(const Program& program) { return has_prefix(base_name(program.words[0]), "perl"); }

bool is_flux(const Program& program) {
  return program.name != "flux" ||
         (!program.is_interpreted() &&
          program.has_argument("run submit bulksubmit alloc batch mini start exec broker"));
}

bool is_ray(const Program& program) {
  return program.name != "ray" ||
         (program.is_interpreted() && program.has_argument("start up job serve symmetric-run"));
}

// Over MPI its workers have only that launcher's variables, and they select by rank all the same.
void set_up_horovod(Arena& /*arena*/, const Context& context, const LauncherSetup& setup) {
  if (setup.settings[Setting::view].source <= Source::command)
    setup.set_default(context.environment, spec_of(Setting::view).variable, "rank");
}

// Jobs that `gpushim run` starts side by side would all listen on the default port. An option beats this
// variable.
void set_up_torchrun(Arena& arena, const Context& context, const LauncherSetup& setup) {
  if (context.free_port != 0 && torchrun_has_one_node(context))
    setup.set_default(context.environment, "PET_MASTER_PORT", arena.concat(context.free_port));
}

// Hydra forwards the whole environment by itself, so it needs help only under Slurm.
void set_up_hydra(Arena& arena, const Context& context, const LauncherSetup& setup) {
  if (has_part(context.executable, "hydra") && context.program.name != "hydra_pmi_proxy")
    slurm::give_daemons_all_gpus(arena, context.environment, setup);
}

// jsrun sets Open MPI's variables too, and only its own row knows that a rank may have a list of its own.
string_view why_open_mpi_rank_is_jsruns(const Context& context) {
  const Environment& environment = context.environment;
  const bool is_echo = environment["JSM_NAMESPACE_LOCAL_RANK"] == environment["OMPI_COMM_WORLD_LOCAL_RANK"] &&
                       environment["JSM_NAMESPACE_LOCAL_SIZE"] == environment["OMPI_COMM_WORLD_LOCAL_SIZE"];
  return is_echo ? "jsrun set it, and its own variable says more" : "";
}

// Flux says how many tasks and nodes the job has, but not how the tasks are spread. The number on this
// node is certain only with one node, or with one task for each.
int flux_local_size(const Environment& environment) {
  const auto tasks = parse_int(environment["FLUX_JOB_SIZE"]);
  const auto nodes = parse_int(environment["FLUX_JOB_NNODES"]);
  if (nodes == 1) return tasks.value_or(0);
  return tasks && tasks == nodes ? 1 : 0;
}

TaskBinding flux_task_binding(const Environment& environment, int /*gpus*/) {
  return {flux_local_size(environment) == 1};
}

constexpr Launcher kLaunchers[] = {
    {.key = "torchrun",
     .name = "torchrun",
     .rank_variable = "LOCAL_RANK",
     .size_variable = "LOCAL_WORLD_SIZE",
     .marker_variable = "TORCHELASTIC_RUN_ID",
     .programs = "torchrun torch.distributed.run torch.distributed.launch accelerate accelerate-launch",
     .rank_is_device_number = true,
     .launches = is_accelerate_or_torchrun,
     .ranks_asked_for = torchrun_workers,
     .set_up = set_up_torchrun},
    {.key = "deepspeed",
     .name = "DeepSpeed",
     .rank_variable = "LOCAL_RANK",
     .size_variable = "LOCAL_SIZE",
     .marker_variable = "LOCAL_SIZE",
     .programs = "deepspeed deepspeed.launcher.launch",
     .rank_is_device_number = true,
     .ranks_asked_for = deepspeed_workers},
    {.key = "horovod",
     .name = "Horovod",
     .rank_variable = "HOROVOD_LOCAL_RANK",
     .size_variable = "HOROVOD_LOCAL_SIZE",
     .programs = "horovodrun",
     .rank_is_device_number = true,
     .ranks_asked_for = mpi_ranks,
     .set_up = set_up_horovod},
    {.key = "openmpi",
     .name = "Open MPI",
     .rank_variable = "OMPI_COMM_WORLD_LOCAL_RANK",
     .size_variable = "OMPI_COMM_WORLD_LOCAL_SIZE",
     .other_variables = "OMPI_COMM_WORLD_NODE_RANK",
     .programs = "mpirun mpiexec mpirun.openmpi mpiexec.openmpi oshrun orterun prterun orted prted prte prun",
     .starts_daemons_by_srun = true,
     .ranks_before = open_mpi::ranks_before,
     .why_no_rank = why_open_mpi_rank_is_jsruns,
     .ranks_asked_for = mpi_ranks,
     .set_up = open_mpi::set_up},
    {.key = "mvapich3",
     .name = "MVAPICH 3",
     .rank_variable = "MVP_COMM_WORLD_LOCAL_RANK",
     .size_variable = "MVP_COMM_WORLD_LOCAL_SIZE",
     .programs = "mpirun_rsh mpispawn hydra_pmi_proxy",
     .ranks_asked_for = mpi_ranks},
    {.key = "mvapich",
     .name = "MVAPICH2",
     .rank_variable = "MV2_COMM_WORLD_LOCAL_RANK",
     .size_variable = "MV2_COMM_WORLD_LOCAL_SIZE",
     .programs = "mpirun_rsh mpispawn hydra_pmi_proxy",
     .ranks_asked_for = mpi_ranks},
    {.key = "mpich",
     .name = "MPICH",
     .rank_variable = "MPI_LOCALRANKID",
     .size_variable = "MPI_LOCALNRANKS",
     .programs = "mpirun mpiexec mpirun.mpich mpiexec.mpich mpiexec.hydra hydra_pmi_proxy",
     .starts_daemons_by_srun = true,
     .ranks_asked_for = mpi_ranks,
     .set_up = set_up_hydra},
    {.key = "pals",
     .name = "Cray PALS",
     .rank_variable = "PALS_LOCAL_RANKID",
     .size_variable = "PALS_LOCAL_SIZE",
     .programs = "aprun palsd",
     .may_give_own_list = true,
     .why_no_rank = slurm::why_cray_rank_is_slurms,
     .ranks_asked_for = mpi_ranks},
    {.key = "pmi",
     .name = "Cray PMI",
     .rank_variable = "PMI_LOCAL_RANK",
     .size_variable = "PMI_LOCAL_SIZE",
     .why_no_rank = slurm::why_cray_rank_is_slurms},
    {.key = "jsrun",
     .name = "jsrun",
     .rank_variable = "JSM_NAMESPACE_LOCAL_RANK",
     .size_variable = "JSM_NAMESPACE_LOCAL_SIZE",
     .programs = "jsrun",
     .may_give_own_list = true},
    {.key = "xdist",
     .name = "pytest-xdist",
     .rank_variable = "PYTEST_XDIST_WORKER",
     .size_variable = "PYTEST_XDIST_WORKER_COUNT",
     .programs = "pytest py.test",
     .rank_prefix = "gw",
     .launches = starts_xdist_workers},
    {.key = "parallel",
     .name = "GNU parallel",
     .rank_variable = "PARALLEL_JOBSLOT",
     .programs = "parallel",
     .first_rank = 1,
     .launches = is_gnu_parallel},
    {.key = "flux",
     .name = "Flux",
     .rank_variable = "FLUX_TASK_LOCAL_ID",
     .other_variables = "FLUX_JOB_ID FLUX_JOB_NNODES FLUX_JOB_SIZE",
     .programs = "flux flux-broker flux-shell",
     .is_scheduler = true,
     .may_give_own_list = true,
     .local_size = flux_local_size,
     .task_binding = flux_task_binding,
     .launches = is_flux},
    {.key = "slurm",
     .name = "Slurm",
     .rank_variable = "SLURM_LOCALID",
     .task_pid_variable = "SLURM_TASK_PID",
     .other_variables = slurm::kVariables,
     .programs = "srun slurmd slurmstepd",
     .is_scheduler = true,
     .numbers_each_step_anew = true,
     .local_size = slurm::local_size,
     .why_no_rank = slurm::why_no_rank,
     .task_binding = slurm::task_binding,
     .cpu_masks = slurm::cpu_masks,
     .ranks_asked_for = slurm::tasks_asked_for,
     .set_up = slurm::set_up},
    {.key = "local-rank",
     .name = "an unknown launcher",
     .rank_variable = "LOCAL_RANK",
     .size_variable = "LOCAL_WORLD_SIZE",
     .is_set_by_scripts = true},
    // It gives no rank, but must see every GPU itself.
    {.key = "ray",
     .name = "Ray",
     .programs = "ray raylet gcs_server ray.scripts.scripts",
     .launches = is_ray,
     .is_worker = ray::is_worker,
     .worker_rules = ray::rules,
     .set_up = ray::set_up},
    {.key = "spark", .name = "Spark", .unranked_rules = spark::rules},
};

}  // namespace

Span<Launcher> launchers() { return kLaunchers; }

const Launcher& launcher_with_key(string_view key) {
  for (const Launcher& launcher : kLaunchers) {
    if (launcher.key == key) return launcher;
  }
  return kUnlistedLauncher;
}

Program identify_program(const char* const* words) {
  Program program = Program::parse(words);
  for (const Launcher& launcher : kLaunchers) program.is_launcher |= launcher.is_run_by(program);
  return program;
}

}  // namespace gpushim
