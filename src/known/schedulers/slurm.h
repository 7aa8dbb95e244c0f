// What Slurm's variables mean.
#pragma once

#include "model/launcher.h"

namespace gpushim::slurm {

constexpr string_view kVariables =
    "SLURM_GPUS_PER_TASK SLURM_GPU_BIND SLURM_JOB_GPUS SLURM_JOB_ID SLURM_NODEID SLURM_NTASKS_PER_GPU "
    "SLURM_PTY_PORT SLURM_STEP_GPUS SLURM_STEP_ID SLURM_STEP_TASKS_PER_NODE SLURM_TRES_BIND "
    "SLURM_TRES_PER_TASK SLURM_SHARDS_ON_NODE SLURMD_TRES_BIND";

// The functions of its row.
int local_size(const Environment& environment);
string_view why_no_rank(const Context& context);
TaskBinding task_binding(const Environment& environment, int gpus);
string_view cpu_masks(const Environment& environment);
RankCount tasks_asked_for(Arena& arena, const Context& context);
void set_up(Arena& arena, const Context& context, const LauncherSetup& setup);

// For the rows of Cray's launchers, whose variables Slurm's cray_shasta plugin sets as well.
string_view why_cray_rank_is_slurms(const Context& context);

// From the NUL-separated command lines of the process in SLURM_TASK_PID, and of its parent.
SlurmTask classify_task(string_view command_line, string_view parent_command_line, bool has_pty);
// The entry for one node in a list such as "2(x3),1"; 0 when it has none.
int tasks_on_node(string_view list, int node);
// From --gpus-per-task or --tres-per-task; 0 when neither was given.
int gpus_per_task(const Environment& environment);
// Whether Slurm has given this job or step GPUs.
bool gave_gpus(const Environment& environment);
// Whether this is a Slurm job, and no variable of Slurm's speaks of GPUs.
bool is_job_without_gpus(const Environment& environment);
// Whether the program is srun, and its tasks will not keep to its own GPUs. They do only in a job that has
// none from Slurm.
bool chooses_gpus_of_tasks(const Context& context);
// Whether this very process is the task of a step with GPUs and one task on each node. Slurm tells such a
// task nothing of --gpus-per-task. Its children do not count, because a script may start one for each GPU.
bool is_only_task_of_step(const Context& context);
// Whether Slurm has given shards, or a percentage under MPS.
bool gave_parts_of_gpus(const Environment& environment);
// For an mpirun that starts its daemons through srun.
void give_daemons_all_gpus(Arena& arena, const Environment& environment, const LauncherSetup& setup);

}  // namespace gpushim::slurm
