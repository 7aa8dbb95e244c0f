#include <gtest/gtest.h>

#include <set>

#include "family.h"

namespace gpushim {
namespace {

struct RuleCase {
  std::string rule;
  std::vector<Member> processes;  // the rule applies to the last
  Outcome outcome;
  std::string visible;
  std::string code = {};  // of the error, or else of the first warning
};

std::vector<RuleCase> rule_cases() {
  using enum Outcome;
  constexpr Stage load = Stage::load;
  const std::string ray = "RAY_RAYLET_PID=1 ";
  const std::string list = "CUDA_VISIBLE_DEVICES=";
  const Member lease_of_two{"GPUSHIM_POLICY=lock GPUSHIM_GPUS=2 GPUSHIM_DEVICES=1-2", Stage::exec};
  const Member rank_of_two{mpi(1, 2) + "GPUSHIM_GPUS=2", load, "sh"};
  // clang-format off
  return {
      {"hold for a script", {{.variables = mpi(1, 4) + "GPUSHIM_POLICY=off GPUSHIM_DEVICES=2", .purpose = Purpose::hold}}, assigned, "2"},
      {"look at the pool", {{.variables = list + "3,2 GPUSHIM_DEVICES=0", .purpose = Purpose::look_at_pool}}, left_alone, "3,2"},
      {"look at the node", {{.variables = list + "9", .purpose = Purpose::look_at_node}}, left_alone, "9"},

      {"policy off inside a rank", {{mpi(1, 2) + list + "3,2", load}, {"GPUSHIM_POLICY=off"}}, left_alone, "3,2"},
      {"policy off", {{mpi(1, 4) + "GPUSHIM_POLICY=off GPUSHIM_MAP=zigzag"}}, left_alone, "unset"},
      {"exempt program", {{mpi(0, 4), load, "sh"}, {list + "2", Stage::init, "nvidia-cuda-mps-control -d"}}, left_alone, "2"},
      {"launcher or profiler", {{"", Stage::init, "mpirun -n 2 ./sim"}}, left_alone, "unset"},
      {"launcher or profiler", {{"GPUSHIM_POLICY=lock", Stage::init, "/opt/bin/nsys profile ./sim"}}, left_alone, "unset"},
      {"bad setting", {{mpi(1, 4) + "GPUSHIM_MAP=zigzag"}}, refused, "unset", "bad-setting"},
      {"nobody asked", {{.variables = mpi(1, 4) + list + "junk", .is_ambient = true}}, left_alone, "junk"},
      {"run in front of srun", {{"GPUSHIM_POLICY=lock", Stage::exec, "srun ./sim", "node1", true}}, refused, "unset", "lease-before-srun"},

      {"rank", {{ray + mpi(1, 4), load}}, deferred, "unset"},
      {"Ray does not choose", {{ray + list + "0,1 RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES=1"}}, left_alone, "0,1"},
      {"CUDA before Ray's choice", {{"RAY_RAYLET_PID=0"}}, left_alone, "unset", "ray-has-not-chosen"},
      {"Ray hid the GPUs", {{ray + list}}, left_alone, "", "ray-hid-gpus"},
      {"child of a Ray worker", {{ray + list + "2"}, {mpi(1, 2)}}, assigned, "2"},
      {"Ray chose within a lease", {lease_of_two, {ray + list + "2"}}, assigned, "2"},
      {"Ray chose anew", {{ray + list + "2"}, {list + "3"}}, assigned, "3"},
      {"lock within Ray's choice", {{ray + list + "2,3 GPUSHIM_POLICY=lock"}}, assigned, "2"},
      {"Ray's choice", {{ray + list + "2,3 GPUSHIM_DEVICES=0"}}, assigned, "2,3"},

      {"run after its outer job", {lease_of_two, {.variables = "-GPUSHIM_GPUS GPUSHIM_DEVICES=3", .stage = Stage::exec, .by_run = true, .has_outer_job_ended = true}}, assigned, "3"},
      {"run after its outer job, with a list of its own", {lease_of_two, {.variables = "-GPUSHIM_GPUS -GPUSHIM_DEVICES " + list + "0", .stage = Stage::exec, .by_run = true, .has_outer_job_ended = true}}, assigned, "0"},
      {"GPUs hidden", {{mpi(1, 4) + list + "-1"}}, left_alone, "-1"},
      {"bad rank", {{"LOCAL_RANK=two"}}, refused, "unset", "bad-rank"},
      {"lease on another node", {lease_of_two, {mpi(0, 2), Stage::init, "./sim", "node2"}}, refused, "1,2", "lease-on-other-node"},

      {"rank within a rank that sees its pool", {{mpi(1, 2) + "GPUSHIM_VIEW=rank GPUSHIM_MAP=3,1", load}, {"LOCAL_RANK=2"}}, assigned, "3,1,0,2"},
      {"inner launcher made its own pool", {{mpi(0, 4), load}, {worker(1, 2) + list + "2,3"}}, assigned, "2,3"},
      {"inner rank", {lease_of_two, {mpi(1, 2)}}, assigned, "2"},

      {"inner rank was bound too early", {lease_of_two, {mpi(0, 2), load, "sh"}, {"GPUSHIM_MAP=1,0"}}, assigned, "2"},
      {"rank was bound too early", {{mpi(1, 2), load, "sh"}, {"", load, "torchrun train.py"}}, assigned, "2,3"},
      {"lock within the parent's GPUs", {rank_of_two, {worker(1, 2) + "GPUSHIM_POLICY=lock", load}}, deferred, "2,3"},
      {"lock within the rank's pool", {{mpi(1, 2), load, "torchrun"}, {worker(1, 2), load}, {"GPUSHIM_POLICY=lock"}}, assigned, "2"},
      {"lock within the parent's GPUs", {{mpi(1, 2), load, "torchrun"}, {worker(1, 2) + "GPUSHIM_POLICY=lock"}}, assigned, "2"},
      {"part of a lease", {lease_of_two, {"GPUSHIM_UNRANKED=spread"}}, assigned, "1"},
      {"child of a spread process", {{list + "3,2 GPUSHIM_UNRANKED=spread"}, {}}, assigned, "3"},
      {"part of a lease", {lease_of_two, {"GPUSHIM_GPUS=1", load}}, deferred, "1,2"},
      {"part of a lease", {lease_of_two, {"GPUSHIM_GPUS=1 GPUSHIM_DEVICES=2"}}, assigned, "2"},
      {"more than the lease has", {lease_of_two, {"GPUSHIM_GPUS=3"}}, refused, "1,2", "kept-other-count"},
      {"inherited assignment", {rank_of_two, {list + "1"}}, assigned, "2,3", "overruled"},

      {"lock", {{mpi(1, 2) + "GPUSHIM_POLICY=lock", load}}, deferred, "unset"},
      {"lock", {{mpi(1, 2) + list + "3,2 GPUSHIM_POLICY=lock"}}, assigned, "3"},
      {"rank", {{mpi(1, 2) + list + "3,2", load}}, assigned, "2"},
      {"no rank", {{"", load}}, deferred, "unset"},
      {"rank is missing", {{"GPUSHIM_RANK_VAR=MINE"}}, refused, "unset", "rank-variable-unset"},
      {"rank is missing", {{"GPUSHIM_POLICY=rank"}}, refused, "unset", "no-rank"},
      {"lone task with its own GPUs", {{list + "2,3 SLURM_LOCALID=0 SLURM_STEP_ID=0 SLURM_STEP_TASKS_PER_NODE=1 SLURM_GPUS_PER_TASK=2"}}, assigned, "2,3"},
      {"Spark's choice", {{list + "3,2 PYTHON_WORKER_FACTORY_SECRET=x"}}, assigned, "3,2"},
      {"Spark tells the task", {{"", Stage::init, "java org.apache.spark.executor.CoarseGrainedExecutorBackend"}}, left_alone, "unset"},
      {"no rank, and to be kept as it is", {{"GPUSHIM_UNRANKED=keep"}}, left_alone, "unset"},
      {"no rank", {{mpi(0, 1)}}, assigned, "0", "no-rank-leased"},
  };
  // clang-format on
}

TEST(Rules, EachHasACase) {
  std::set<std::string> untested;
  HeapArena arena;
  for (const RuleGroup& group : rule_groups(arena)) {
    for (const Rule& rule : group.rules)
      EXPECT_TRUE(untested.emplace(rule.name).second) << "two rules have one name";
  }
  for (const RuleCase& expected : rule_cases()) {
    SCOPED_TRACE(expected.rule);
    untested.erase(expected.rule);
    const Family family(expected.processes);
    const Plan& plan = family.facts.plan;
    const bool by_discarding = plan.discarding_rule != nullptr && plan.discarding_rule->name == expected.rule;
    EXPECT_EQ((by_discarding ? plan.discarding_rule : plan.rule)->name, expected.rule);
    EXPECT_EQ(family.assignment.outcome, expected.outcome);
    EXPECT_EQ(family.visible(), expected.visible);
    const Span<Diagnostic> warnings = family.effects.warnings;
    EXPECT_EQ(warnings.empty() ? family.assignment.error.code : warnings[0].code, expected.code);
  }
  EXPECT_EQ(untested, std::set<std::string>());
}

TEST(Rules, ARecordFromAnotherHostIsUndone) {
  const Family family({{mpi(1, 2) + "CUDA_VISIBLE_DEVICES=2,3", Stage::load},
                       {"-OMPI_COMM_WORLD_LOCAL_RANK", Stage::load, "orted", "node2"}});
  EXPECT_EQ(family.visible(), "2,3");
  EXPECT_EQ(family["GPUSHIM_ASSIGNMENT"], "unset");
}

// Calls `visit` with every child that the classification can tell apart.
template <typename Visitor>
void for_each_child(Visitor visit) {
  for (const char* host : {"node1", "node2"})
    for (const std::string& rank : {std::string(), worker(1, 2), std::string("RAY_RAYLET_PID=1 ")})
      for (const char* list : {"", "CUDA_VISIBLE_DEVICES=2", "CUDA_VISIBLE_DEVICES=0,3",
                               "-CUDA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES="})
        for (const char* setting : {"", "MAP=cyclic", "POLICY=lock", "POLICY=rank", "POLICY=off"})
          for (const char* command : {"./sim", "torchrun"})
            for (const Stage stage : {Stage::load, Stage::exec, Stage::init})
              visit(Member{rank + list + (*setting != '\0' ? " GPUSHIM_" : "") + setting, stage, command,
                           host});
}

void expect_invariants(const Member& parent, const Member& child) {
  SCOPED_TRACE(parent.variables + " -> " + child.variables + " in " + child.command + " on " + child.host);
  Family family({parent, child});
  const Plan plan = family.facts.plan;
  const Effects effects = family.effects;
  EXPECT_FALSE(child.stage == Stage::load && plan.action == Action::lease) << "loading takes no lease";
  EXPECT_FALSE(child.stage == Stage::init && plan.action == Action::defer) << "cuInit is the last chance";
  EXPECT_EQ(family.assignment.outcome == Outcome::refused, static_cast<bool>(family.assignment.error));
  if (!family.assignment.is_assigned()) return;

  EXPECT_TRUE(!effects.assigned.empty() && is_part_of(effects.assigned, effects.visible));
  if (family.facts.settings.policy() == Policy::lock && child.stage != Stage::load &&
      !plan.rule->for_worker) {
    EXPECT_TRUE(effects.saved.lease) << "--lock is never ignored";
  }
  if (plan.saved && plan.saved->lease) {
    EXPECT_TRUE(is_part_of(effects.assigned, "1,2")) << "nothing leads outside a lease";
    EXPECT_EQ(effects.saved.id, plan.saved->id);
  }
  // New settings take effect only once an overruled list has been put back.
  const bool has_new_settings = effects.saved.settings_digest != family.facts.settings.placement_digest();
  if (family.facts.context.program.is_launcher || has_new_settings) return;
  family.start({"", Stage::init, child.command, child.host});
  EXPECT_EQ(family.visible(), effects.visible) << "binding again changes nothing";
}

TEST(Rules, EveryCombinationKeepsTheInvariants) {
  const Member parents[] = {
      {"", Stage::load},
      {mpi(1, 2) + "GPUSHIM_GPUS=2", Stage::load},
      {mpi(1, 2) + "GPUSHIM_VIEW=first", Stage::load},
      {mpi(1, 2) + "GPUSHIM_VIEW=rank", Stage::load},
      {"GPUSHIM_POLICY=lock GPUSHIM_GPUS=2 GPUSHIM_DEVICES=1-2 GPUSHIM_VIEW=rank", Stage::exec},
      {mpi(1, 2), Stage::load, "torchrun"},
      {"GPUSHIM_POLICY=lock GPUSHIM_GPUS=2 GPUSHIM_DEVICES=1-2", Stage::exec},
  };
  for (const Member& parent : parents)
    for_each_child([&](const Member& child) { expect_invariants(parent, child); });
}

}  // namespace
}  // namespace gpushim
