#include "node/lineage.h"

#include "known/launchers/table.h"
#include "model/launcher.h"
#include "node/system/process.h"

namespace gpushim {
namespace {

constexpr size_t kLongestEnvironment = 1 << 20;

Lineage read_lineage(Arena& arena, Span<string_view> variables) {
  constexpr size_t kLongestCommand = 4096;
  // Only the pages that are filled cost anything.
  auto* buffer = static_cast<char*>(arena.take(kLongestEnvironment));
  List<Ancestor> lineage(arena);
  for (int pid = sys::pid(); pid > 0 && !arena.exhausted();) {
    const ProcessStatus status = process_status(pid);
    const int relative = std::exchange(pid, status.parent);
    const Program program = program_of(arena, relative, {buffer, kLongestCommand});
    // A daemon such as slurmstepd is a mere fork of a parent that has ended.
    const bool is_parents_copy = status.forked_without_exec && !program.is_launcher && status.parent > 1;
    if (is_parents_copy) continue;
    List<const char*> entries(arena);
    for (string_view rest = environment_of(relative, {buffer, kLongestEnvironment}); !rest.empty();) {
      string_view value = take_until(rest, '\0');
      const string_view name = take_until(value, '=');
      for (const string_view variable : variables) {
        if (equals_ignoring_case(name, variable)) entries.push(arena.concat(variable, '=', value).data());
      }
    }
    if (entries.empty()) pid = 0;
    entries.push(nullptr);
    if (arena.exhausted()) break;
    lineage.push({relative, status.start_time, program, Environment(entries.begin())});
  }
  return lineage;
}

}  // namespace

Lineage read_lineage_of_ranks(Arena& arena, const Environment& environment) {
  List<string_view> variables(arena);
  for (const Launcher& launcher : launchers()) {
    if (environment.has(launcher.rank_variable) && !contains(variables, launcher.rank_variable))
      variables.push(launcher.rank_variable);
  }
  if (variables.size() < 2) return {};
  for (const Launcher& launcher : launchers()) {
    if (environment.has(launcher.size_variable)) variables.push(launcher.size_variable);
  }
  return read_lineage(arena, variables);
}

// A rank asks several times, and its ancestors do not change. The answer is kept for each thread, so that it
// needs no lock.
RankGiver identify_rank_giver(Arena& arena, string_view variable) {
  struct Answer {
    uint64_t question;
    RankGiver giver;
  };
  static thread_local Answer last __attribute__((tls_model("initial-exec")));
  const uint64_t question = hash_text(variable, sys::pid());
  if (last.question == question) return last.giver;
  List<string_view> variables(arena, {&variable, 1});
  for (const Launcher& launcher : launchers()) {
    if (!launcher.rank_variable.empty()) variables.push(launcher.rank_variable);
  }
  last = {question, find_rank_giver(read_lineage(arena, variables), variable)};
  return last.giver;
}

}  // namespace gpushim
