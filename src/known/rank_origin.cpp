#include "known/rank_origin.h"

#include "known/launchers/table.h"

namespace gpushim {
namespace {

// Whether a process started with the value that the variable has now, and with the same size beside it.
bool had_already(const Ancestor& relative, const Environment& environment, string_view variable) {
  const auto is_same = [&](string_view name) { return relative.started_with[name] == environment[name]; };
  return is_same(variable) && std::ranges::all_of(launchers(), [&](const Launcher& launcher) {
           return launcher.rank_variable != variable || is_same(launcher.size_variable);
         });
}

// Where /proc hides other users' processes, only the task's own pid shows that its parent is the scheduler.
bool started(const Launcher& launcher, const Ancestor& parent, const Ancestor& child,
             const Environment& environment) {
  return launcher.is_run_by(parent.program) ||
         (parent.program.words.empty() && parse_int(environment[launcher.task_pid_variable]) == child.pid);
}

// The number of processes, from this one up, that started with the variable as it is now.
size_t count_heirs(Lineage lineage, const Environment& environment, string_view variable) {
  size_t heirs = 0;
  while (heirs < lineage.size() && had_already(lineage[heirs], environment, variable)) ++heirs;
  return heirs;
}

}  // namespace

// Follows the variable upwards until it comes to a launcher that sets it, or to the process in which it first
// appears. It was already there when each launcher on the way started its child, so those are further in.
VariablePath trace_variable(Lineage lineage, const Environment& environment, string_view variable) {
  VariablePath path;
  const size_t heirs = count_heirs(lineage, environment, variable);
  for (size_t child = 0; child < heirs && child + 1 < lineage.size(); ++child) {
    const Launcher* other = nullptr;
    for (const Launcher& launcher : launchers()) {
      if (!environment.has(launcher.rank_variable) ||
          !started(launcher, lineage[child + 1], lineage[child], environment))
        continue;
      if (launcher.rank_variable == variable) return {path.other_launchers, false};
      other = &launcher;
    }
    if (other == nullptr) continue;
    ++path.other_launchers;
    path.is_left_over |= other->is_scheduler;
  }
  return path;
}

bool arrived_together(Lineage lineage, const Environment& environment, string_view one, string_view other) {
  const size_t heirs = count_heirs(lineage, environment, one);
  return heirs > 0 && heirs == count_heirs(lineage, environment, other);
}

RankGiver find_rank_giver(Lineage lineage, string_view variable) {
  const auto id_of = [](const Ancestor& giver) {
    return hash_text(Text<48>() << giver.pid << ' ' << giver.start_time);
  };
  const auto sets_it = [&](const Ancestor& relative) {
    return std::ranges::any_of(launchers(), [&](const Launcher& launcher) {
      return launcher.rank_variable == variable && launcher.is_run_by(relative.program);
    });
  };
  auto setter = lineage.begin();
  for (; setter != lineage.end(); ++setter) {
    if (setter != lineage.begin() && sets_it(*setter)) return {id_of(*setter), true};
    if (!setter->started_with.has(variable)) break;
  }
  if (setter == lineage.end()) return {};
  // Each rank of a launcher may have run a script of its own that set the variable.
  const auto launcher = std::find_if(setter, lineage.end(),
                                     [](const Ancestor& relative) { return relative.program.is_launcher; });
  return {id_of(launcher != lineage.end() ? *launcher : *setter), false};
}

}  // namespace gpushim
