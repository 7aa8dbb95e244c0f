#include "lease/launches/launch_log.h"

#include "node/lineage.h"

namespace gpushim::lease {
namespace {

// A rank locks this byte of the log for as long as it runs.
int64_t sign_of_life(uint64_t assignment) { return 2 + static_cast<int64_t>(assignment >> 2); }

}  // namespace

Launch identify_launch(Arena& arena, const SavedAssignment& saved) {
  if (!saved.has_rank) return {saved.id};
  const RankGiver giver = identify_rank_giver(arena, saved.rank.variable);
  return {hash_text(saved.before.text.value_or(""), giver.id ^ saved.settings_digest), giver.is_launcher};
}

LaunchLog::LaunchLog(Arena& arena, const Directory& directory, const Launch& launch, int rank,
                     uint64_t assignment)
    : arena_(arena),
      launch_(launch),
      rank_(rank),
      assignment_(assignment),
      file_(arena, directory, launch.id, [&](string_view) { return !launch.has_launcher; }) {
  set_lock(file_.fd(), F_RDLCK, sign_of_life(assignment), 1);
}

Span<GpuUse> LaunchLog::append(string_view subject, bool is_own) {
  return lines_about(subject, file_.append(arena_.concat(rank_, ' ', assignment_,
                                                         is_own ? " own " : " other ", subject, '\n')));
}

Span<GpuUse> LaunchLog::lines_about(string_view subject, string_view rest) const {
  List<GpuUse> earlier(arena_);
  while (!rest.empty()) {
    string_view line = take_until(rest, '\n');
    const int rank = parse_int(take_until(line, ' ')).value_or(-1);
    const uint64_t assignment = parse_number(take_until(line, ' ')).value_or(0);
    const bool was_own = take_until(line, ' ') == "own";
    if (line != subject) continue;
    if (launch_.has_launcher || assignment == assignment_ ||
        find_lock(file_.fd(), sign_of_life(assignment), 1).l_type != F_UNLCK)
      earlier.push({rank, was_own});
  }
  return earlier;
}

Span<GpuUse> LaunchLog::add_use(const Uuid& gpu, bool is_own) { return append(gpu, is_own); }

bool LaunchLog::is_used(const Uuid& gpu) const { return !lines_about(gpu, file_.read()).empty(); }

bool LaunchLog::is_first_to_say(string_view code) { return append(code, false).empty(); }

}  // namespace gpushim::lease
