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
      file_(arena, directory, launch_file_name(launch.id), 0600,
            [&](string_view) { return !launch.has_launcher; }) {
  set_lock(file_.fd(), F_RDLCK, sign_of_life(assignment), 1);
}

string_view LaunchLog::append(string_view verb, string_view subject) {
  return file_.append(arena_.concat(rank_, ' ', assignment_, ' ', verb, ' ', subject, '\n'));
}

Span<GpuUse> LaunchLog::uses_in(string_view lines, bool of_codes) const {
  List<GpuUse> uses(arena_);
  bool had_begun = false;
  while (!lines.empty()) {
    string_view line = take_until(lines, '\n');
    const int rank = parse_int(take_until(line, ' ')).value_or(-1);
    const uint64_t assignment = parse_number(take_until(line, ' ')).value_or(0);
    const string_view verb = take_until(line, ' ');
    had_begun |= assignment == assignment_;
    // What was said while this rank ran stays said, even if the speaker has ended.
    const bool counts = launch_.has_launcher || assignment == assignment_ || (of_codes && had_begun) ||
                        find_lock(file_.fd(), sign_of_life(assignment), 1).l_type != F_UNLCK;
    if (!counts || (verb == "said") != of_codes) continue;
    if (verb != "closed") {
      uses.push({rank, line, verb == "own"});
      continue;
    }
    GpuUse* ended =
        std::ranges::find_if(uses, [&](const GpuUse& use) { return use.rank == rank && use.gpu == line; });
    if (ended == uses.end()) continue;
    *ended = uses[uses.size() - 1];
    uses.resize(uses.size() - 1);
  }
  return uses;
}

Span<GpuUse> LaunchLog::add_use(const Uuid& gpu, bool is_own) {
  return uses_in(append(is_own ? "own" : "other", gpu));
}

void LaunchLog::end_use(const Uuid& gpu) { append("closed", gpu); }

bool LaunchLog::is_first_to_say(string_view code) {
  return std::ranges::count(uses_in(append("said", code), true), code, &GpuUse::gpu) == 0;
}

}  // namespace gpushim::lease
