#include "interpose/host/rank_reports.h"

#include <atomic>

#include "base/catalogue.h"
#include "base/print.h"
#include "bind/environ.h"
#include "decide/effects/collisions.h"
#include "interpose/host/snapshot.h"
#include "interpose/host/threads.h"
#include "known/saved_text.h"
#include "known/schedulers/allocation.h"
#include "lease/claims/usage.h"

namespace gpushim::rank_reports {
namespace {

std::atomic<const RunningRank*> running_rank;

// It is kept apart, because the program may still choose among its GPUs before it starts CUDA.
struct RenderingRank {
  RunningRank rank;
  mutable std::atomic<bool> is_noted[kMaxGpus] = {};
};
std::atomic<const RenderingRank*> rendering_rank;

// For each device.
struct ContextState {
  std::atomic<bool> is_open;
  std::atomic<bool> is_noted;  // as the rank's usage
  std::atomic<bool> needs_judging;
};
ContextState contexts[kMaxGpus];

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

void report_collision(Arena& arena, const RunningRank& rank, lease::LaunchLog& log, int device) {
  const Context context{.environment = copy_environment(arena), .host = arena.concat(sys::host_name())};
  Diagnostic collision =
      describe_collision(arena, context, rank.saved,
                         {log.uses(), rank.gpus[device].uuid, rank.spelling(device), count_of(rank.gpus)});
  // Without the log nothing can be seen, and a prediction is better than silence.
  if (!log && !rank.is_ambient && rank.spelling(device) == first_entries(rank.assigned, 1))
    collision = predict_crowding(arena, context, rank.saved);
  if (collision && rank.log >= LogLevel::warn && log.is_first_to_say(collision.code))
    print_diagnostic(collision);
}

// Returns whether another rank may be there too.
bool add_use(const RunningRank& rank, lease::LaunchLog& log, int device) {
  const Uuid& gpu = rank.gpus[device].uuid;
  const auto is_another_there = [&](const GpuUse& use) {
    return use.gpu == gpu.view() && use.rank != rank.saved.rank.on_node();
  };
  return std::ranges::any_of(log.add_use(gpu, rank.owns(device)), is_another_there) || !log;
}

void note_context(Arena& arena, const RunningRank& rank, int device) {
  if (!contexts[device].is_noted.exchange(true))
    note_usage(arena, rank, rank.gpus.subspan(device, 1), rank.spelling(device));
}

void judge_contexts() {
  const RunningRank& rank = *running_rank;
  for (int device = 0; device < std::min<int>(count_of(rank.gpus), kMaxGpus); ++device) {
    if (!contexts[device].needs_judging.exchange(false) || !contexts[device].is_open) continue;
    sys::Scratch arena;
    note_context(arena, rank, device);
    lease::LaunchLog log = open_log(arena, rank);
    if (rank.stray != Stray::allow) report_collision(arena, rank, log, device);
  }
}

RunningRank describe_rank(Arena& arena, const Facts& facts, const Effects& effects,
                          const DriverCheck& check) {
  Arena& lasting = session::lasting_arena();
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
          settings.logs(LogLevel::warn) && !scheduler_shares_gpus(facts.context),
          facts.plan.action == Action::watch};
}

}  // namespace

Diagnostic check_against_leases(Arena& arena, const Binding& binding, const DriverCheck& check) {
  const Facts& facts = binding.facts;
  const SavedAssignment& saved = binding.effects.saved;
  if (saved.exclusive_ranks == 0 || saved.lease || check.assigned.empty() ||
      facts.settings.map() == Map::list || scheduler_shares_gpus(facts.context))
    return {};
  const string_view holder =
      lease::find_other_users_lease(arena, {arena, facts.settings.lock_dir()}, check.assigned);
  return holder.empty() ? Diagnostic() : diagnose(arena, msg::kLeasedMeanwhile, {saved.assigned, holder});
}

void begin(Arena& arena, const Binding& binding, const DriverCheck& check, bool sees_contexts) {
  static bool has_begun = false;
  const SavedAssignment& saved = binding.effects.saved;
  const bool is_leased = saved.assigned_by == AssignedBy::lease || saved.lease;
  if (std::exchange(has_begun, true) || (is_leased && !saved.has_rank)) return;
  const RunningRank* rank = session::lasting_arena().keep(
      [&] { return describe_rank(arena, binding.facts, binding.effects, check); });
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
    if (!rank->owns(device)) continue;
    lease::LaunchLog log = open_log(arena, *rank);
    if (add_use(*rank, log, device)) report_collision(arena, *rank, log, device);
  }
}

void begin_watching(Arena& arena, const Binding& binding, const DriverCheck& check) {
  const Facts& facts = binding.facts;
  const int count = count_of(check.shown);
  if (!facts.plan.rank || count == 0) return;
  TextBuilder numbers(arena);
  for (int device = 0; device < count; ++device) {
    const auto gpu = std::ranges::find(facts.context.listed_gpus, check.shown[device], &Gpu::uuid);
    numbers.separate(",") << (gpu != facts.context.listed_gpus.end() ? gpu->index : device);
  }
  const Vendor& vendor = *facts.context.vendor;
  const string_view list = vendor.translates_lists
                               ? numbers.view()
                               : first_entries(facts.context.environment[vendor.list_variable], count);
  Effects effects{.visible = count_entries(list) == count && !has_part(list, " ") && !has_part(list, ":")
                                 ? list
                                 : numbers.view()};
  effects.assigned = entry_at(effects.visible, facts.plan.rank->number % count);
  effects.saved = {.id = facts.context.fresh_id,
                   .has_rank = true,
                   .rank = *facts.plan.rank,
                   .may_overlap = true,
                   .view = View::rank,
                   .pool_size = count,
                   .visible = effects.visible,
                   .assigned = effects.assigned};
  effects.saved_text = write_saved(arena, effects.saved);
  running_rank = session::lasting_arena().keep([&] { return describe_rank(arena, facts, effects, check); });
}

const RunningRank* running() { return running_rank; }

void on_open(const RunningRank& rank, int device) {
  if (contexts[device].is_open.exchange(true)) return;
  sys::Scratch arena;
  if (rank.owns(device)) note_context(arena, rank, device);
  lease::LaunchLog log = open_log(arena, rank);
  const bool has_company = rank.stray != Stray::allow && add_use(rank, log, device);
  if ((has_company || !rank.owns(device)) && !contexts[device].needs_judging.exchange(true))
    threads::after_a_while<judge_contexts>();
}

void on_close(const RunningRank& rank, int device) {
  sys::Scratch arena;
  if (contexts[device].is_open.exchange(false)) open_log(arena, rank).end_use(rank.gpus[device].uuid);
}

// Ranks without a launcher count only while they run, so the other rank may have nobody left to collide with.
void judge_at_exit() {
  for (int device = 0; !running()->launch.has_launcher && device < static_cast<int>(kMaxGpus); ++device)
    contexts[device].needs_judging = true;
  judge_contexts();
}

void expect_rendering(Arena& arena, const Binding& binding, const DriverCheck& check) {
  const SavedAssignment& saved = binding.effects.saved;
  if (saved.assigned_by == AssignedBy::lease || saved.lease) return;
  rendering_rank = session::lasting_arena().keep(
      [&] { return RenderingRank{describe_rank(arena, binding.facts, binding.effects, check)}; });
}

void note_rendering(const Uuid& gpu) {
  const RenderingRank* renderer = rendering_rank;
  const RunningRank* rank = running_rank != nullptr ? running_rank.load()
                            : renderer != nullptr   ? &renderer->rank
                                                    : nullptr;
  if (rank == nullptr) return;
  const auto device =
      static_cast<size_t>(std::ranges::find(rank->gpus, gpu, &Gpu::uuid) - rank->gpus.begin());
  if (device >= std::min(rank->gpus.size(), kMaxGpus)) return;
  sys::Scratch arena;
  if (rank == running_rank) {
    // One that sees only its own GPUs noted them as CUDA started.
    if (rank->saved.view != View::only && !rank->is_ambient)
      note_context(arena, *rank, static_cast<int>(device));
  } else if (!renderer->is_noted[device].exchange(true)) {
    note_usage(arena, *rank, rank->gpus.subspan(device, 1), rank->spelling(static_cast<int>(device)));
  }
}

bool is_first_to_say(const RunningRank& rank, string_view code) {
  sys::Scratch arena;
  return open_log(arena, rank).is_first_to_say(code);
}

}  // namespace gpushim::rank_reports
