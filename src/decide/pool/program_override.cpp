#include "decide/pool/program_override.h"

#include "base/catalogue.h"
#include "model/index_ranges.h"

namespace gpushim {
namespace {

// The position of the GPU that `entry` names, in any spelling, or -1.
int position_named_by(Arena& arena, const Pool& pool, string_view entry) {
  if (has_integer_entries(entry) && !parse_int(entry)) return -1;
  const DeviceSelection selection = select_devices(arena, pool, entry);
  return selection.unknown.empty() && selection.positions.size() == 1 ? selection.positions[0] : -1;
}

// Programs that mean no GPU in particular write "0", or list every GPU from 0 on. Overruling those moves no
// two processes onto one GPU, unless the assignment has several GPUs that they were meant to divide.
bool is_harmless_to_overrule(const WrittenList& written) {
  const string_view first = trim(first_entries(written.typed, 1));
  if (count_entries(written.allowed) == 1 && trim(written.typed) == "0") return true;
  return is_part_of(written.allowed, written.text) &&
         (first == "0" || first == first_entries(written.allowed, 1));
}

Pool narrowed_to(Arena& arena, Pool pool, Span<int> positions) {
  pool.entries = pool.at(arena, positions);
  pool.spelled = spell(arena, pool.entries);
  pool.is_written = true;
  return pool;
}

Pool obey_or_overrule(Arena& arena, Pool pool, const WrittenList& written) {
  List<int> positions(arena);
  for (string_view rest = trim(written.text); !rest.empty();) {
    const int position = position_named_by(arena, pool, trim(take_until(rest, ',')));
    if (position < 0 || !has_word(written.allowed, pool[position].spelling, ',') ||
        contains(positions, position)) {
      pool.is_overruled = !is_harmless_to_overrule(written);
      if (pool.is_overruled)
        pool.warning = diagnose(arena, msg::kOverruled, {written.variable, written.typed, written.allowed});
      return pool;
    }
    positions.push(position);
  }
  return narrowed_to(arena, pool, positions);
}

// As the driver would on a machine that had only these GPUs: the list ends at the first entry that is none.
Pool obey_within(Arena& arena, Pool pool, const WrittenList& written) {
  const string_view list = written.text;
  List<int> positions(arena);
  for (string_view rest = trim(list); !rest.empty();) {
    const string_view entry = trim(take_until(rest, ','));
    int position = position_named_by(arena, pool, entry);
    if (position < 0) position = parse_int(entry).value_or(pool.size());
    if (position >= pool.size()) {
      const Diagnostic leaves =
          diagnose(arena, msg::kListLeavesPool,
                   {written.variable, written.typed, entry, pool.spelled, pool.size() - 1});
      if (positions.empty()) pool.stop = {Outcome::refused, leaves};
      // A list of all of a larger machine's GPUs has lost nothing.
      if (!positions.empty() && count_of(positions) < pool.size()) pool.warning = leaves;
      break;
    }
    if (!contains(positions, position)) positions.push(position);
  }
  return pool.stop ? pool : narrowed_to(arena, pool, positions);
}

}  // namespace

bool needs_identity(const WrittenList& written, string_view assigned_list) {
  return (has_uuids(written.text) || has_uuids(assigned_list)) && !is_part_of(written.text, assigned_list);
}

Pool apply_written_list(Arena& arena, Pool pool, const WrittenList& written, bool may_ask_driver) {
  if (!may_ask_driver && !pool.identified() && needs_identity(written, pool.spelled)) {
    pool.stop = {Outcome::needs_driver};
    return pool;
  }
  return written.allowed.empty() ? obey_within(arena, pool, written) : obey_or_overrule(arena, pool, written);
}

}  // namespace gpushim
