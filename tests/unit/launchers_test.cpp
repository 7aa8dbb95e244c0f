#include <gtest/gtest.h>

#include <set>

#include "family.h"
#include "known/launchers/table.h"

namespace gpushim {
namespace {

struct LauncherCase {
  std::string key;
  std::string command;    // starts ranks
  std::string variables;  // of rank 3
  int size;
};

// clang-format off
const LauncherCase kLauncherCases[] = {
    {"torchrun", "python3 -u -m torch.distributed.run train.py", "LOCAL_RANK=3 LOCAL_WORLD_SIZE=4 TORCHELASTIC_RUN_ID=none", 4},
    {"deepspeed", "python /venv/bin/deepspeed train.py", "LOCAL_RANK=3 LOCAL_SIZE=4", 4},
    {"horovod", "horovodrun -np 4 ./sim", "HOROVOD_LOCAL_RANK=3 HOROVOD_LOCAL_SIZE=4", 4},
    {"openmpi", "/usr/bin/mpirun ./sim", "OMPI_COMM_WORLD_LOCAL_RANK=3 OMPI_COMM_WORLD_LOCAL_SIZE=4", 4},
    {"mvapich3", "mpirun_rsh ./sim", "MVP_COMM_WORLD_LOCAL_RANK=3 MVP_COMM_WORLD_LOCAL_SIZE=4", 4},
    {"mvapich", "mpirun_rsh ./sim", "MV2_COMM_WORLD_LOCAL_RANK=3 MV2_COMM_WORLD_LOCAL_SIZE=4", 4},
    {"mpich", "mpiexec.hydra ./sim", "MPI_LOCALRANKID=3 MPI_LOCALNRANKS=4", 4},
    {"pals", "aprun ./sim", "PALS_LOCAL_RANKID=3 PALS_LOCAL_SIZE=4", 4},
    {"pmi", "", "PMI_LOCAL_RANK=3 PMI_LOCAL_SIZE=4", 4},
    {"jsrun", "jsrun ./sim", "JSM_NAMESPACE_LOCAL_RANK=3 JSM_NAMESPACE_LOCAL_SIZE=4", 4},
    {"xdist", "python -m pytest -n 4", "PYTEST_XDIST_WORKER=gw3 PYTEST_XDIST_WORKER_COUNT=4", 4},
    {"parallel", "perl /usr/bin/parallel ./sim ::: a b", "PARALLEL_JOBSLOT=4", 0},
    {"flux", "flux run ./sim", "FLUX_TASK_LOCAL_ID=3", 0},
    {"slurm", "srun ./sim", "SLURM_LOCALID=3 SLURM_STEP_ID=0 SLURM_NODEID=3 SLURM_STEP_TASKS_PER_NODE=2(x3),4", 4},
    {"local-rank", "", "LOCAL_RANK=3", 0},
    {"ray", "python /venv/bin/ray start --head", "", 0},
    {"spark", "", "", 0},
};
// clang-format on

TEST(Launchers, EachHasACase) {
  std::set<std::string> untested;
  for (const Launcher& launcher : launchers()) untested.emplace(launcher.key);
  for (const LauncherCase& expected : kLauncherCases) {
    SCOPED_TRACE(expected.key);
    untested.erase(expected.key);
    const Launcher& launcher = launcher_with_key(expected.key);
    const Family starter({{"", Stage::init, expected.command}});
    EXPECT_EQ(launcher.is_run_by(starter.facts.context.program), !launcher.programs.empty());
    EXPECT_EQ(starter.visible() == "unset", !launcher.programs.empty());
    EXPECT_EQ(launcher.rank_variable.empty(), expected.variables.empty());
    if (expected.variables.empty()) continue;

    const Family started({{expected.variables, Stage::load}});
    const Rank& rank = started.effects.saved.rank;
    EXPECT_EQ(std::tuple(rank.launcher->key, rank.number, rank.size),
              std::tuple(launcher.key, 3, expected.size));
    EXPECT_EQ(started.effects.assigned, "3");
    EXPECT_EQ(started.visible(), launcher.rank_is_device_number ? "0,1,2,3" : "3");
  }
  EXPECT_EQ(untested, std::set<std::string>());
}

TEST(Launchers, OtherProgramsAreNoLaunchers) {
  for (const char* command :
       {"pytest", "pytest -n 0", "pytest -n0", "python -c torchrun", "python train.py torchrun",
        "./mpirunner", "./flux", "python -m flux", "python -m flux run", "./ray start", "python ray",
        "./parallel ::: a", "./accelerate"})
    EXPECT_FALSE(Family({{"", Stage::load, command}}).facts.context.program.is_launcher) << command;
}

TEST(Launchers, OpenMpiIsToldToForwardTheSettings) {
  const Family family({{"GPUSHIM_MAP='cyclic'", Stage::load, "mpirun -H a,b ./sim"}});
  EXPECT_EQ(family["OMPI_MCA_orte_launch_agent"],
            "/usr/bin/env LD_PRELOAD=/lib/libgpushim.so GPUSHIM_MAP=cyclic orted");
}

TEST(Launchers, MpirunsDaemonsGetAllOfANodesGpusFromSlurm) {
  const Family family({{"SLURM_JOB_ID=1 SLURM_GPUS_PER_TASK=a100:2 SLURM_TASKS_PER_NODE=2(x3)", Stage::load,
                        "mpirun ./sim"}});
  EXPECT_EQ(family["SLURM_GPUS_PER_NODE"], "a100:4");
  EXPECT_EQ(family["SLURM_GPU_BIND"], "none");
}

}  // namespace
}  // namespace gpushim
