#include "interpose/host/snapshot.h"

#include <atomic>

#include "base/print.h"
#include "base/sys.h"
#include "bind/environ.h"
#include "model/vendor.h"

namespace gpushim::session {
namespace {

// These need no constructor, since another library's constructor can call cuInit before ours has run.
constexpr Snapshot kUnbound;
constinit std::atomic<const Snapshot*> current{&kUnbound};
constinit Arena lasting(sys::map_pages);

void publish(Snapshot next) {
  if (next == snapshot()) return;
  for (string_view* text : {&next.reason, &next.error, &next.visible, &next.list, &next.uuids, &next.saved})
    *text = lasting.concat(*text);
  if (void* memory = lasting.take(sizeof next)) current = new (memory) Snapshot(next);
}

// For each visible device, its UUID if it is one of the process's own, and a NUL. `seen` is the driver's word
// on those, if it has given it.
string_view list_uuids(Arena& arena, const Binding& binding, Span<Uuid> seen) {
  TextBuilder uuids(arena);
  const Span<PoolEntry> assigned = binding.facts.pool.at(arena, binding.assignment.positions);
  for (string_view rest = binding.effects.visible; !rest.empty(); uuids << '\0') {
    const string_view spelling = take_until(rest, ',');
    for (size_t i = 0; i < assigned.size(); ++i) {
      if (assigned[i].spelling != spelling) continue;
      Gpu gpu = assigned[i].gpu != nullptr ? *assigned[i].gpu : Gpu();
      if (i < seen.size()) gpu.uuid = seen[i];
      uuids << gpu.full_uuid();
    }
  }
  return uuids;
}

}  // namespace

const Snapshot& snapshot() { return *current; }

Arena& lasting_arena() { return lasting; }

void remember_refusal(Arena& arena, const Assignment& refusal) {
  const string_view line = refusal.error.line(arena);
  const string_view error = line.empty() ? refusal.error.cause : line;  // with no memory to join its parts
  if (error != snapshot().error) print_line(error);
  publish(
      {.outcome = Outcome::refused, .is_busy = refusal.is_busy(), .error = error, .saved = snapshot().saved});
}

void remember(Arena& arena, const Binding& binding) {
  const Assignment& assignment = binding.assignment;
  const Effects& effects = binding.effects;
  const Snapshot& before = snapshot();
  if (assignment.outcome == Outcome::refused) return remember_refusal(arena, assignment);
  if (!assignment.is_assigned())
    return publish({.outcome = assignment.outcome, .reason = assignment.reason, .saved = before.saved});

  const bool keeps_reason = binding.facts.plan.action == Action::keep && !before.reason.empty();
  const Vendor& vendor = *binding.facts.context.vendor;
  publish({.outcome = Outcome::assigned,
           .vendor = &vendor,
           .minds_late_list =
               binding.facts.plan.rule->for_worker || ((effects.saved.lease || vendor.translates_lists) &&
                                                       binding.facts.settings.logs(LogLevel::warn)),
           .rank = effects.saved.has_rank ? effects.saved.rank.number : -1,
           .count = count_entries(effects.assigned),
           .first_device = effects.first_device,
           .reason = keeps_reason ? before.reason : assignment.reason,
           .visible = effects.visible,
           .list = current_environment()[vendor.list_variable],
           .uuids = binding.facts.context.stage == Stage::load ? "" : list_uuids(arena, binding, {}),
           .saved = effects.saved_text});
}

void remember_identity(Arena& arena, const Binding& binding, Span<Uuid> seen) {
  Snapshot next = snapshot();
  next.uuids = list_uuids(arena, binding, seen);
  publish(next);
}

}  // namespace gpushim::session
