#include "decide/effects/collisions.h"

#include "base/catalogue.h"
#include "known/programs/device_choice.h"
#include "known/schedulers/slurm.h"
#include "model/vendor.h"

namespace gpushim {
namespace {

Diagnostic describe_crowding(Arena& arena, const Context& context, const SavedAssignment& saved, int ranks,
                             string_view evidence) {
  const bool is_daemons_fault = saved.rank.launcher->starts_daemons_by_srun &&
                                saved.parent_assigned_by == AssignedBy::nothing &&
                                slurm::gpus_per_task(context.environment) == saved.pool_size;
  const Message& message = is_daemons_fault                                ? msg::kDaemonShort
                           : saved.parent_assigned_by == AssignedBy::lease ? msg::kRanksShareLease
                                                                           : msg::kRanksShare;
  // "4 ranks share 4 GPUs" would not sound like a fault.
  const int each = count_entries(saved.assigned);
  if (each > 1) evidence = arena.concat(" at ", each, " for each rank", evidence);
  return diagnose(arena, message, {ranks, context.host, saved.pool_size, evidence});
}

// A rank is astray on a GPU that is not its own, unless the program has merely spread more ranks than there
// are GPUs in an order of its own.
const GpuUse* find_stray(Arena& arena, const SeenUses& uses, bool is_crowded) {
  List<string_view> used(arena);
  for (const GpuUse& use : uses.all) {
    if (!contains(used, use.gpu)) used.push(use.gpu);
  }
  for (const GpuUse& use : uses.all) {
    if (use.gpu != uses.gpu || use.is_own) continue;
    const auto is_its_second = [&](const GpuUse& other) {
      return other.rank == use.rank && other.gpu != use.gpu;
    };
    if (!is_crowded || count_of(used) < uses.gpus_in_sight || std::ranges::any_of(uses.all, is_its_second))
      return &use;
  }
  return nullptr;
}

string_view list_ranks(Arena& arena, const List<int>& ranks) {
  return ranks.size() == 2 ? arena.concat(ranks[0], " and ", ranks[1]) : describe_cpus(arena, ranks);
}

// Whether a word such as "2", "cuda:2" or "--device=2" has the number of one of the GPUs.
bool has_number_of_gpu(const Program& program, string_view gpus) {
  return std::ranges::any_of(program.arguments, [&](string_view word) {
    const string_view number = skip(word, word.find_last_of(":=") + 1);
    return parse_int(number) >= count_entries(gpus) && position_in(gpus, number) >= 0;
  });
}

}  // namespace

Diagnostic describe_collision(Arena& arena, const Context& context, const SavedAssignment& saved,
                              const SeenUses& uses) {
  List<int> there(arena);
  for (const GpuUse& use : uses.all) {
    if (use.gpu == uses.gpu && !contains(there, use.rank)) there.push(use.rank);
  }
  if (there.size() < 2) return {};
  std::ranges::sort(there);
  const int high = there[there.size() - 1];
  const int ranks = std::max(saved.rank.before + saved.rank.size, high + 1);
  // A launch that divided all the GPUs among its ranks leaves none for ranks that it spawns later.
  const bool was_spawned = saved.rank.size > 0 && high >= saved.rank.size;
  const bool is_crowded = ranks > (was_spawned ? saved.pool_size : saved.exclusive_ranks);
  const string_view who = list_ranks(arena, there);
  const string_view each = there.size() == 2 ? "both" : "all";
  if (const GpuUse* stray = find_stray(arena, uses, is_crowded)) {
    if (saved.assigned_by == AssignedBy::nothing)
      return diagnose(arena, msg::kRanksPileUp, {who, context.host, each, uses.spelling});
    const string_view remedy =
        saved.view == View::first ? "if the program selects its device by rank, use --view rank"
                                  : "select the rank's device before the first CUDA call, or use --view only "
                                    "for a program that takes device 0";
    return diagnose(arena, msg::kStrayContext, {who, context.host, each, uses.spelling, stray->rank, remedy});
  }
  // A scheduler that gave two tasks one GPU meant to.
  if (saved.means_to_share || saved.exclusive_ranks == 0) return {};
  if (is_crowded)
    return describe_crowding(arena, context, saved, ranks,
                             arena.concat(", and ranks ", who, " are ", each, " on GPU ", uses.spelling));
  const bool can_lease_in_front = !saved.rank.launcher->numbers_each_step_anew;
  return diagnose(arena, msg::kRanksCollide,
                  {who, context.host, each, uses.spelling,
                   can_lease_in_front ? ", or start the job with 'gpushim run --gpus N'" : ""});
}

DeviceAdvice advise_on_device_numbers(Arena& arena, const Context& context, const Effects& effects) {
  const SavedAssignment& saved = effects.saved;
  const int visible = count_entries(effects.visible);
  const int rank = saved.rank.number;
  // torchrun's workers have been told of a lease that is too small as they started.
  if (saved.has_rank && rank >= visible &&
      !(saved.view == View::rank && saved.rank.launcher->rank_is_device_number)) {
    // Python asks whether there is a GPU as it imports, and may fail for any reason after that.
    return {describe_missing_device(arena, saved, rank), !is_python(context.program)};
  }
  // The program may have its number from the vendor's tool, or from its list.
  bool has_other_numbers = false;
  for (string_view rest = effects.visible; !rest.empty();) {
    const int number = parse_int(take_until(rest, ',')).value_or(visible);
    has_other_numbers |= number >= visible || (number < count_of(context.listed_gpus) &&
                                               context.listed_gpus[number].driver_ordinal >= visible);
  }
  if (!saved.lease || !has_other_numbers) return {};
  return {diagnose(arena, msg::kNumberIsNoDevice,
                   {effects.visible, context.vendor->runtime, context.vendor->numbered_by}),
          has_number_of_gpu(context.program, effects.visible), !is_python(context.program)};
}

Diagnostic predict_crowding(Arena& arena, const Context& context, const SavedAssignment& saved) {
  const Rank& rank = saved.rank;
  if (rank.launcher->may_give_own_list && saved.before.text &&
      saved.parent_assigned_by == AssignedBy::nothing)
    return {};
  // The last rank speaks, or where the size is unknown the first that finds no GPU of its own.
  const int speaker = rank.size > 0 ? rank.before + rank.size - 1 : saved.exclusive_ranks;
  if (saved.exclusive_ranks == 0 || saved.means_to_share || rank.on_node() != speaker ||
      speaker < saved.exclusive_ranks)
    return {};
  return describe_crowding(arena, context, saved, speaker + 1, "");
}

Diagnostic describe_missing_device(Arena& arena, const SavedAssignment& saved, int device) {
  const int visible = count_entries(saved.visible);
  const bool has_own_lease = saved.assigned_by == AssignedBy::lease;
  const int job_gpus = has_own_lease ? visible : saved.pool_size;
  if (device < job_gpus) {
    return saved.view == View::only
               ? diagnose(arena, msg::kDeviceBeyondView, {saved.rank.number, device, visible})
               : Diagnostic();
  }
  // A device that the job would lack without gpushim too is not gpushim's doing.
  if (!has_own_lease && saved.parent_assigned_by != AssignedBy::lease) return {};
  return diagnose(arena, msg::kDeviceBeyondLease, {saved.rank.number, device, job_gpus});
}

}  // namespace gpushim
