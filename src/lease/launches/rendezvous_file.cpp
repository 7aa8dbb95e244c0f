// The file in which the ranks of one launch tell each other their CPUs.
// Each rank appends "RANK SIZE POOL CPUS". The first to see every rank there, or to run out of patience,
// appends "end". Whether a rank was on time is then a matter of the file's order and not of anyone's clock,
// so no two ranks can disagree about it.
#include "lease/launches/launch_log.h"

#include "lease/launches/launch_file.h"
#include "node/lineage.h"

namespace gpushim::lease {
namespace {

constexpr string_view kEnd = "end\n";

struct Arrivals {
  List<Pinning> arrivals;  // each rank's first
  int size = 0;            // as the first rank stated it
  std::optional<size_t> on_time = {};

  Arrivals(Arena& arena, string_view text) : arrivals(arena) {
    while (!text.empty()) {
      if (has_prefix(text, kEnd) && !on_time) on_time = arrivals.size();
      string_view line = take_until(text, '\n');
      const std::optional<int> rank = parse_int(take_until(line, ' '));
      const int stated_size = parse_int(take_until(line, ' ')).value_or(0);
      const uint64_t pool = parse_number(take_until(line, ' ')).value_or(0);
      if (arrivals.empty()) size = stated_size;
      if (rank && !has(*rank)) arrivals.push({*rank, line, pool});
    }
  }

  bool has(int rank) const { return std::ranges::find(arrivals, rank, &Pinning::rank) != arrivals.end(); }
};

string_view lines_for(Arena& arena, const Arrival& arrival, const Arrivals& arrived) {
  TextBuilder lines(arena);
  for (const Pinning& pinning : arrival.known) {
    if (!arrived.has(pinning.rank))
      lines << pinning.rank << ' ' << arrival.size << ' ' << pinning.pool << ' ' << pinning.cpus << '\n';
  }
  return lines;
}

// Only the last rank to arrive can find the rendezvous complete, so the others just watch for its end.
void await_end(Arena& arena, LaunchFile& file, const Arrival& arrival) {
  const bool is_complete =
      !arrival.waits || (arrival.size > 0 && count_of(Arrivals(arena, file.read()).arrivals) >= arrival.size);
  const int64_t deadline = sys::now() + (is_complete ? 0 : sys::kSecond);
  for (int64_t pause = 100'000; file.error() == 0 && !has_part(file.read(), kEnd);
       pause = std::min(2 * pause, 4 * sys::kMillisecond)) {
    if (sys::now() < deadline) {
      sys::sleep(pause);
    } else {
      file.append(kEnd);
    }
  }
}

}  // namespace

Rendezvous meet(Arena& arena, const Directory& directory, const Arrival& arrival) {
  // One shell may start launch after launch. When all ranks have ended, so has their launch, unless it was
  // still missing this very rank.
  const auto is_over = [&](string_view text) {
    const Arrivals earlier(arena, text);
    return arrival.size == 0 || earlier.size != arrival.size || earlier.has(arrival.rank);
  };
  const uint64_t launcher = identify_rank_giver(arena, arrival.rank_variable).id;
  LaunchFile file(arena, directory, launch_file_name(hash_text("rendezvous", launcher ^ arrival.subject)),
                  0600, is_over);
  const string_view lines = lines_for(arena, arrival, Arrivals(arena, file.read()));
  if (!lines.empty()) file.append(lines);
  await_end(arena, file, arrival);
  const Arrivals arrived(arena, file.read());
  if (!arrived.on_time || !arrived.has(arrival.rank))
    return {.error = file.error() != 0 ? file.error() : -EIO};
  file.hold_across_exec();
  const Span<Pinning> all = arrived.arrivals;
  return {all.first(*arrived.on_time), all.subspan(*arrived.on_time)};
}

}  // namespace gpushim::lease
