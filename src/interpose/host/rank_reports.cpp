#include "interpose/host/rank_reports.h"

#include <atomic>

#include "base/catalogue.h"
#include "base/print.h"
#include "bind/environ.h"
#include "decide/effects/collisions.h"
#include "interpose/host/snapshot.h"
#include "known/saved_text.h"
#include "known/schedulers/allocation.h"
#include "lease/claims/usage.h"

namespace gpushim::rank_reports {
namespace {

std::atomic<const RunningRank*> running_rank;

lease::LaunchLog open_log(Arena& arena, const RunningRank& rank) {
  return {arena, lease::Directory(arena, rank.lock_dir), rank.launch, rank.saved.rank.on_node(),
          rank.saved.id};
}

// The GPUs with these UUIDs, which are the entries of `list`.
Span<Gpu> identify(Arena& arena, const Pool& pool, string_view list, Span<Uuid> uuids) {
  List<Gpu> gpus(arena);
  for (const Uuid& uuid : uuids) {
    const auto entry = std::ranges::find(pool.entries, take_until(list, ','), &PoolEntry::spelling);
    Gpu gpu;
    gpu.index = entry != pool.entries.end() && entry->gpu != nullptr ? entry->gpu->index : -1;
    gpu.uuid = uuid;
    gpus.push(gpu);
  }
  return gpus;
}

// Tells users of the lock policy that the process is on these GPUs, and warns if one of them is held.
void note_usage(Arena& arena, const RunningRank& rank, Span<Gpu> gpus, string_view spelled) {
  const SavedAssignment& saved = rank.saved;
  List<Uuid> unleased(arena);
  for (const Gpu& gpu : gpus) {
    if (!has_word(saved.lease.uuids, gpu.uuid, ',')) unleased.push(gpu.uuid);
  }
  if (unleased.empty()) return;
  const lease::Directory directory(arena, rank.lock_dir);
  const uint64_t id = lease::usage_id(rank.launch.id, saved.rank.on_node(), saved.id);
  lease::note_usage(arena, directory, id, unleased, lease::parse_details(rank.details));
  if (!rank.minds_rivals) return lease::sweep_claims_on(arena, directory, unleased);
  const string_view rival = lease::find_rival_of_rank(arena, directory, id, gpus, saved.may_overlap);
  const Message& message =
      saved.rank.launcher->numbers_each_step_anew ? msg::kTaskOnHeldGpu : msg::kRankOnHeldGpu;
  if (!rival.empty()) print_diagnostic(diagnose(arena, message, {spelled, rival}));
}

void report_collisions(Arena& arena, const RunningRank& rank, int device) {
  const Context context{.environment = copy_environment(arena), .host = arena.concat(sys::host_name())};
  const GpuUse own{rank.saved.rank.on_node(), rank.owns(device)};
  lease::LaunchLog log = open_log(arena, rank);
  Diagnostic collision;
  for (const GpuUse& other : log.add_use(rank.gpus[device].uuid, own.is_own)) {
    if (!collision && other.rank != own.rank)
      collision = describe_collision(arena, context, rank.saved, rank.spelling(device), own, other);
  }
  // Without the log nothing can be seen, and a prediction is better than silence.
  if (!log && rank.spelling(device) == first_entries(rank.assigned, 1))
    collision = predict_crowding(arena, context, rank.saved);
  if (collision && rank.log >= LogLevel::warn && log.is_first_to_say(collision.code))
    print_diagnostic(collision);
}

RunningRank describe_rank(Arena& arena, const Binding& binding, const DriverCheck& check) {
  Arena& lasting = session::lasting_arena();
  const Facts& facts = binding.facts;
  const Effects& effects = binding.effects;
  const Settings& settings = facts.settings;
  lease::Details details = lease::describe_process(arena, facts.context);
  details.name = settings.text(Setting::name);
  return {parse_saved(lasting, lasting.concat(effects.saved_text)).value_or(SavedAssignment()),
          lasting.concat(effects.visible),
          lasting.concat(effects.assigned),
          identify(lasting, facts.pool, effects.visible, check.shown),
          lasting.concat(settings.lock_dir()),
          lasting.concat(lease::write_details(details).view()),
          lease::identify_launch(arena, effects.saved),
          settings.stray(),
          settings.get<LogLevel>(Setting::log),
          settings.logs(LogLevel::warn) && !scheduler_shares_gpus(facts.context)};
}

}  // namespace

void begin(Arena& arena, const Binding& binding, const DriverCheck& check, bool sees_contexts) {
  static bool has_begun = false;
  const SavedAssignment& saved = binding.effects.saved;
  const bool is_leased = saved.assigned_by == AssignedBy::lease || saved.lease;
  if (std::exchange(has_begun, true) || (is_leased && !saved.has_rank)) return;
  const RunningRank* rank =
      session::lasting_arena().keep([&] { return describe_rank(arena, binding, check); });
  if (rank == nullptr) return;
  const bool is_running_rank = saved.has_rank && check.agreement == Agreement::exact;
  if (is_running_rank) running_rank = rank;
  if (is_running_rank && sees_contexts && saved.view != View::only) return;

  if (!is_leased)
    note_usage(arena, *rank, identify(arena, binding.facts.pool, rank->assigned, check.assigned),
               rank->assigned);
  // Its contexts go unseen, so it is taken to use its own GPUs.
  if (!is_running_rank || saved.means_to_share || saved.exclusive_ranks == 0) return;
  for (int device = 0; device < count_of(rank->gpus); ++device) {
    if (rank->owns(device)) report_collisions(arena, *rank, device);
  }
}

const RunningRank* running() { return running_rank; }

void report_context(const RunningRank& rank, int device) {
  sys::Scratch arena;
  note_usage(arena, rank, rank.gpus.subspan(device, 1), rank.spelling(device));
  if (rank.stray != Stray::allow) report_collisions(arena, rank, device);
}

void report_missing_device(const RunningRank& rank, int device) {
  static std::atomic<bool> is_reported;
  const SavedAssignment& saved = rank.saved;
  // torchrun's workers have been told as they started.
  if (saved.rank.launcher->rank_is_device_number || rank.log < LogLevel::warn || is_reported) return;
  sys::Scratch arena;
  const Diagnostic missing = describe_missing_device(arena, saved, device);
  if (missing && !is_reported.exchange(true) && open_log(arena, rank).is_first_to_say(missing.code))
    print_diagnostic(missing);
}

}  // namespace gpushim::rank_reports
