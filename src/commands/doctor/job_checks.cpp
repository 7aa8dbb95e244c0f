// Ranks, launchers and Slurm.
#include <fmt/format.h>

#include <algorithm>

#include "commands/doctor/examination.h"
#include "decide/effects/collisions.h"
#include "known/schedulers/slurm.h"

namespace gpushim::cli {
namespace {

// How many GPUs the ranks of this node have between them; 0 where that is unknown or no concern.
int gpus_for_ranks(const Examination& e) {
  const Facts& facts = e.preview.facts;
  const SavedAssignment& saved = e.preview.effects.saved;
  if (saved.rank.launcher->may_give_own_list && saved.before.text) return 0;
  if (facts.plan.action == Action::place) return e.preview.assignment.is_adopted ? 0 : facts.pool.size();
  if (facts.plan.action != Action::keep || !saved.may_overlap) return 0;
  const int pool = saved.before.text ? count_entries(*saved.before.text) : count_of(e.machine.gpus);
  return saved.rank.launcher->binding_of_task(e.environment(), pool).is_bound ? 0 : pool;
}

void check_sharing(const Examination& e, Findings& findings) {
  const Facts& facts = e.preview.facts;
  const int gpus = gpus_for_ranks(e);
  const int ranks = e.rank ? std::max(e.rank->size, e.rank->number + 1) : 0;
  const bool ranks_share = gpus > 0 && ranks > gpus;
  const int per_task = slurm::gpus_per_task(e.environment());
  const bool spans_nodes =
      parse_int(e.environment().find("SLURM_JOB_NUM_NODES").value_or("")).value_or(1) > 1;
  const std::string daemon_why =
      "mpirun starts one daemon on each other node, Slurm gives it one task's GPUs, and all the ranks there "
      "share them.";
  const std::string daemon_fix = "gpushim exec -- mpirun ...   # or sbatch --gres=gpu:N, or srun";
  if (ranks_share && per_task == gpus && e.rank->launcher->starts_daemons_by_srun) {
    findings.add(
        {Severity::problem, "mpirun-under-gpus-per-task",
         fmt::format("{} ranks of mpirun have {} GPU(s) between them, under --gpus-per-task", ranks, gpus),
         daemon_why, daemon_fix});
  } else if (ranks_share && !e.machine.has_mps && !facts.settings.mps()) {
    findings.add({Severity::warning, "ranks-share-gpus",
                  fmt::format("{} ranks on this node have {} GPU(s) between them", ranks, gpus),
                  "Ranks on one GPU slow each other down, and NCCL refuses them.",
                  fmt::format("mpirun --map-by ppr:{0}:node ...   # or srun --ntasks-per-node={0}", gpus)});
  } else if (per_task > 0 && spans_nodes && !e.rank && !library_is_loaded()) {
    findings.add({Severity::warning, "mpirun-under-gpus-per-task",
                  "this job uses --gpus-per-task on several nodes, which breaks mpirun", daemon_why,
                  daemon_fix});
  }

  const bool shared = ranks_share || facts.settings.get<uint32_t>(Setting::share) < kWholeGpu;
  if (!shared || !facts.context.may_ask_driver || e.machine.has_mps || facts.settings.mps()) return;
  if (std::none_of(e.machine.gpus.begin(), e.machine.gpus.end(),
                   [&](const Gpu& gpu) { return e.monitor->is_exclusive(gpu); }))
    return;
  findings.add({Severity::problem, "exclusive-mode",
                "processes are to share a GPU that is in exclusive compute mode",
                "Only the first gets a context; the rest fail with 'all CUDA-capable devices are busy or "
                "unavailable'.",
                "sudo nvidia-smi -c DEFAULT   # or share it through MPS: gpushim exec --mps"});
}

string_view usual_command(const Launcher& launcher) {
  string_view programs = launcher.programs;
  return programs.empty() ? "LAUNCHER" : take_until(programs, ' ');
}

void check_launchers(const Examination& e, Findings& findings) {
  if (!e.rank) return;
  for (const RankVariable& other : e.preview.facts.plan.rank_variables) {
    if (other.rank.variable == e.rank->variable ||
        parse_int(trim(other.value)).value_or(e.rank->number) == e.rank->number)
      continue;
    findings.add(
        {Severity::note, "launchers-disagree",
         fmt::format("{} is {}, but {} is {}", e.rank->variable, e.rank->number, other.rank.variable,
                     other.value),
         fmt::format("A script that picks its GPU by {} puts several ranks on one. gpushim follows {}.",
                     other.rank.variable, e.rank->variable),
         fmt::format("gpushim exec --rank-var {} -- PROGRAM", e.rank->variable)});
  }
  const bool is_bound = e.preview.facts.plan.saved || library_is_loaded();
  if (e.rank->size > 1 && e.visible_gpus() > 1 && !is_bound && !e.preview.assignment.is_adopted) {
    findings.add(
        {Severity::warning, "ranks-see-every-gpu",
         fmt::format("each of the {} ranks on this node sees {} GPUs", e.rank->size, e.visible_gpus()),
         "Unless the program chooses by its rank, all of them run on GPU 0.",
         fmt::format("gpushim exec -- {} ... PROGRAM", usual_command(*e.rank->launcher))});
  }
}

void check_task_cgroup(const Examination& e, Findings& findings) {
  if (!e.rank || e.rank->size < 2 || e.machine.denied == 0 ||
      !e.rank->launcher->binding_of_task(e.environment(), count_of(e.machine.gpus)).is_bound) {
    return;
  }
  findings.add({Severity::warning, "task-cgroups-break-ipc",
                "Slurm has put this task in a cgroup that denies it the other tasks' GPUs",
                "CUDA IPC between tasks then fails: cuIpcOpenMemHandle returns error 217 in GPU-aware MPI.",
                "gpushim exec -- srun --gpu-bind=none PROGRAM"});
}

}  // namespace

void check_job(const Examination& examination, Findings& findings) {
  check_sharing(examination, findings);
  check_launchers(examination, findings);
  check_task_cgroup(examination, findings);
}

}  // namespace gpushim::cli
