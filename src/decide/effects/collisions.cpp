#include "decide/effects/collisions.h"

#include "base/catalogue.h"
#include "known/schedulers/slurm.h"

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

}  // namespace

Diagnostic describe_collision(Arena& arena, const Context& context, const SavedAssignment& saved,
                              string_view gpu, GpuUse own, GpuUse other) {
  const int low = std::min(own.rank, other.rank);
  const int high = std::max(own.rank, other.rank);
  const int ranks = std::max(saved.rank.before + saved.rank.size, high + 1);
  // A launch that divided all the GPUs among its ranks leaves none for ranks that it spawns later.
  const bool was_spawned = saved.rank.size > 0 && high >= saved.rank.size;
  const bool is_crowded =
      saved.exclusive_ranks > 0 && ranks > (was_spawned ? saved.pool_size : saved.exclusive_ranks);
  const bool are_both_own = own.is_own && other.is_own;
  // A scheduler that gave two tasks one GPU meant to.
  if ((saved.means_to_share || saved.exclusive_ranks == 0) && (is_crowded || are_both_own)) return {};
  if (is_crowded)
    return describe_crowding(arena, context, saved, ranks,
                             arena.concat(", and ranks ", low, " and ", high, " are both on GPU ", gpu));
  if (are_both_own) {
    const bool can_lease_in_front = !saved.rank.launcher->numbers_each_step_anew;
    return diagnose(arena, msg::kRanksCollide,
                    {low, high, context.host, gpu,
                     can_lease_in_front ? ", or start the job with 'gpushim run --gpus N'" : ""});
  }
  const string_view remedy = saved.view == View::first
                                 ? "if the program selects its device by rank, use --view rank"
                                 : "select the rank's device before the first CUDA call, or use --view only "
                                   "for a program that takes device 0";
  const string_view whose = own.is_own || other.is_own
                                ? arena.concat("not rank ", own.is_own ? other.rank : own.rank, "'s own")
                                : "neither's own";
  return diagnose(arena, msg::kStrayContext, {low, high, context.host, gpu, whose, remedy});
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
