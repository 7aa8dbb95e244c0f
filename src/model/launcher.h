// What gpushim knows of a launcher. Each is one row of known/launchers/table.cpp. Code elsewhere asks a row's
// fields and functions, and never which launcher it has.
#pragma once

#include "base/diagnostic.h"
#include "model/settings.h"

namespace gpushim {

struct Rule;

// The variables that gpushim sets for a launcher, where the user has not.
struct LauncherSetup {
  List<Change>& changes;
  List<Diagnostic>& warnings;
  string_view
      lease_saved;  // the saved assignment for ranks on other nodes, if the launcher runs under a lease
  const Settings& settings;  // which its ranks inherit

  void set_default(const Environment& environment, string_view name, string_view value) const {
    if (!environment.find(name)) changes.push({name, value});
  }
};

// What a scheduler did about one task's GPUs.
struct TaskBinding {
  bool is_bound = false;         // the task's list holds its own GPUs and no others
  int gpus_asked = 0;            // for each task; 0 when the job did not say
  bool pool_is_partial = false;  // the list is for some of the node's ranks, and nothing says how many
  bool is_for_tasks = false;  // the list is what was asked for the tasks together, so they divide all of it
};

// How many ranks a command line asks for on a node: 0 if the launcher makes do with any number of GPUs, or
// else the reason why the line does not settle it.
using RankCount = Result<int>;

// Every field but the first two is optional.
struct Launcher {
  string_view key;  // in the saved assignment and in JSON
  string_view name;
  string_view rank_variable = {};
  string_view size_variable = {};
  string_view marker_variable = {};    // must be set too, where launchers share a rank variable
  string_view task_pid_variable = {};  // names the process that it started
  string_view other_variables = {};    // those that its functions read, which a container needs too
  string_view programs = {};     // its commands, scripts and Python modules; the first is what users type
  string_view rank_prefix = {};  // before the number
  int first_rank = 0;

  bool is_scheduler = false;           // its daemon starts jobs in the environment of whoever submitted them
  bool is_set_by_scripts = false;      // which often only copy another launcher's rank into it
  bool rank_is_device_number = false;  // for nearly all the programs that it starts
  bool may_give_own_list = false;      // to each rank, and no variable says whether it has
  bool starts_daemons_by_srun = false;
  bool numbers_each_step_anew = false;  // so a rank in another Slurm step is a new rank

  // The number of ranks on this node, in place of `size_variable`; 0 when unknown.
  int (*local_size)(const Environment&) = nullptr;
  // How many ranks of earlier launches on this node belong to the same job.
  int (*ranks_before)(const Environment&, int rank) = nullptr;
  // Why the rank variable is no rank in this process; empty when it is one.
  string_view (*why_no_rank)(const Context&) = nullptr;
  // For a task that has `gpus` GPUs to choose from.
  TaskBinding (*task_binding)(const Environment&, int gpus) = nullptr;
  // Every local rank's CPUs, as masks in hex with commas between.
  string_view (*cpu_masks)(const Environment&) = nullptr;
  // Whether this command line of one of its programs starts ranks.
  bool (*launches)(const Program&) = nullptr;
  // For `gpushim run` in front of one of its programs.
  RankCount (*ranks_asked_for)(Arena&, const Context&) = nullptr;
  // Whether this process is a worker, whose GPUs the launcher chooses only after it has started.
  bool (*is_worker)(const Environment&) = nullptr;
  // Rules for such workers, which come before any that look at ranks, and rules for processes without a rank.
  Span<Rule> (*worker_rules)() = nullptr;
  Span<Rule> (*unranked_rules)() = nullptr;
  // Called as the library loads into one of its programs or workers.
  void (*set_up)(Arena&, const Context&, const LauncherSetup&) = nullptr;

  bool is_run_by(const Program& program) const {
    return has_word(programs, program.name) && (launches == nullptr || launches(program));
  }
  bool has_worker(const Environment& environment) const {
    return is_worker != nullptr && is_worker(environment);
  }
  TaskBinding binding_of_task(const Environment& environment, int gpus) const {
    return task_binding != nullptr ? task_binding(environment, gpus) : TaskBinding();
  }
};

// Stands in for a launcher when --rank-var names a variable that no row has.
inline constexpr Launcher kUnlistedLauncher{.key = "rank-var", .name = "--rank-var"};

}  // namespace gpushim
