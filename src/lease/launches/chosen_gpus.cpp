// The first line is the order, as positions with commas between, and then perhaps a space and who holds a GPU
// that was left out. Each further line names a GPU that the launch takes.
#include "lease/launches/chosen_gpus.h"

#include "lease/claims/holds.h"
#include "lease/claims/obstacles.h"
#include "lease/launches/launch_file.h"
#include "node/lineage.h"

namespace gpushim::lease {
namespace {

constexpr string_view kSuffix = ".gpus";

FileName prefix_of(uint64_t launcher) { return launch_file_name(launcher) << '.'; }

// Ranks that a script numbers by hand may each have another parent, and then pass for launches of their own.
// They agree only if they do not keep off each other.
bool minds_other_launches(const RankGiver& giver) { return giver.is_launcher; }

int load_of_claim(const Entry& entry, const LaunchQuestion& question, const RankGiver& giver) {
  const Kind kind = entry.claim.kind;
  const bool is_own = entry.owner == sys::uid();
  if (kind == Kind::released) return 0;
  if (kind == Kind::usage)
    return !is_own || (minds_other_launches(giver) && question.minds_own_ranks) ? 1 : 0;
  if (is_lease_of_other_user(entry)) return kLeasedByOtherUser;
  return kind == Kind::reservation ? kSetAsideForLaunch : 1;
}

LaunchGpus choose(Arena& arena, const Directory& directory, const LaunchQuestion& question,
                  const RankGiver& giver) {
  const Span<PoolEntry> pool = question.pool;
  List<int> loads(arena);
  if (minds_other_launches(giver)) {
    const Span<string_view> names = sys::list_names(arena, directory.fd(), kLogPrefix);
    loads.append(count_launches_on(arena, directory, names, pool, giver.id));
  }
  loads.resize(pool.size(), 0);
  Ledger ledger(arena, directory.fd());
  Sweeper sweeper;
  if (question.minds_leases) ledger.add_all(&sweeper);
  for (const PoolEntry& entry : pool) {
    if (question.minds_leases && entry.gpu != nullptr) ledger.add_legacy(*entry.gpu);
  }
  if (arena.exhausted()) return {};
  if (ledger.begin() == ledger.end()) return {question.chooser.choose(loads)};
  if (!std::ranges::all_of(pool, &PoolEntry::identified))
    return question.has_asked_identity ? LaunchGpus{question.chooser.choose(loads)}
                                       : LaunchGpus{.needs_identity = true};

  const Holds holds = find_holds(arena, directory, pool, sys::pid());
  string_view holder;
  for (int position = 0; position < count_of(pool); ++position) {
    for (const Entry& entry : ledger) {
      if (!entry.claim.covers(pool[position].gpu->uuid)) continue;
      const bool is_its_hold =
          entry.claim.kind == Kind::hold && contains(holds.positions, position) && entry.owner == sys::uid();
      const int load = is_its_hold ? kSetAsideForLaunch : load_of_claim(entry, question, giver);
      if (load == kLeasedByOtherUser && holder.empty())
        holder = arena.concat("GPU ", pool[position].spelling, " is held by ",
                              describe_holder(arena, ledger, entry));
      loads[position] = load == kLeasedByOtherUser || loads[position] == kLeasedByOtherUser
                            ? kLeasedByOtherUser
                            : loads[position] + load;
    }
  }
  return {question.chooser.choose(loads), holder};
}

string_view write_choice(Arena& arena, const LaunchGpus& gpus) {
  TextBuilder line(arena);
  for (const int position : gpus.order) line.separate(",") << position;
  line << ' ';
  for (const char c : gpus.holder) line << (c == '\n' ? ' ' : c);
  return line << '\n';
}

LaunchGpus read_choice(Arena& arena, string_view line, int pool_size) {
  List<int> order(arena);
  for (string_view rest = take_until(line, ' '); !rest.empty();) {
    const int position = parse_int(take_until(rest, ',')).value_or(pool_size);
    if (position < pool_size) order.push(position);
  }
  return {order, line};
}

}  // namespace

LaunchGpus agree_on_gpus(Arena& arena, const Directory& directory, const LaunchQuestion& question) {
  const RankGiver giver = identify_rank_giver(arena, question.rank_variable);
  const FileName name = prefix_of(giver.id).hex(digest_of_gpus(question.pool), 16) << kSuffix;
  // A launch's first ranks may end before its last begin. But one that has no size, such as GNU parallel's,
  // may go on for days, and chooses anew whenever none of its ranks runs.
  const auto is_over = [&](string_view text) {
    return !question.has_size || std::ranges::count(text, '\n') < 2;
  };
  LaunchFile file(arena, directory, name, 0644, is_over);
  std::optional<Flock> turn;
  if (file.error() == 0 && file.read().empty()) turn.emplace(directory.fd(), sys::kSecond);
  if (file.read().empty()) {
    const LaunchGpus chosen = choose(arena, directory, question, giver);
    if (!chosen.needs_identity) file.append(write_choice(arena, chosen));
    if (chosen.needs_identity || file.error() != 0) return chosen;
  }
  string_view taken = file.read();
  const LaunchGpus gpus = read_choice(arena, take_until(taken, '\n'), count_of(question.pool));
  TextBuilder more(arena);
  for (const int position : gpus.order.first(question.chooser.count_taken(count_of(gpus.order)))) {
    const string_view gpu = name_across_ranks(question.pool[position]);
    if (!has_word(taken, gpu, '\n')) more << gpu << '\n';
  }
  if (!more.empty() && minds_other_launches(giver)) file.append(more);
  file.hold_across_exec();
  return gpus;
}

LaunchGpus preview_gpus(Arena& arena, const Directory& directory, const LaunchQuestion& question) {
  return choose(arena, directory, question, {0, true});
}

Span<int> count_launches_on(Arena& arena, const Directory& directory, Span<string_view> names,
                            Span<PoolEntry> pool, uint64_t own_launcher) {
  List<int> counts(arena);
  counts.resize(pool.size(), 0);
  const FileName own = prefix_of(own_launcher);
  for (const string_view name : names) {
    if (!has_prefix(name, kLogPrefix) || !has_suffix(name, kSuffix) || has_prefix(name, own)) continue;
    const ProbedFile file(directory.fd(), name.data());
    if (!file.alive()) continue;
    sys::Scratch scratch;
    constexpr long kLongestChoice = 16 << 10;
    auto* buffer = static_cast<char*>(scratch.take(kLongestChoice));
    const string_view text(buffer,
                           std::max(0L, sys::call(SYS_pread64, file.fd(), buffer, kLongestChoice, 0)));
    for (int position = 0; position < count_of(counts); ++position)
      counts[position] += has_word(text, name_across_ranks(pool[position]), '\n') ? 1 : 0;
  }
  return counts;
}

}  // namespace gpushim::lease
