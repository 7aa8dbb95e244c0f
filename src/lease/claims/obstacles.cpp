#include "lease/claims/obstacles.h"

#include "base/catalogue.h"
#include "node/system/user_names.h"

namespace gpushim::lease {
namespace {

// The GPUs that one user holds, or that are unavailable for one other reason.
struct Obstacle {
  const Entry* holder;  // the first
  string_view reason;   // where there is no holder
  TextBuilder gpus;
  int gpu_count = 0;
  bool has_one_lease = true;
};

// Empty if the process is gone or hidden.
string_view describe_pid(Arena& arena, int pid) {
  const std::optional<uid_t> owner = owner_of(pid);
  if (!owner) return "";
  return arena.concat(" (pid ", pid, ", ", process_status(pid).name, ", of ", describe_user(arena, *owner),
                      ')');
}

bool is_same_holder(const Entry* a, const Entry* b) {
  if (a == nullptr || b == nullptr) return a == b;
  return a->owner == b->owner && (a->owner != kUnknownOwner || a->claim.kind == b->claim.kind);
}

// A job is what is in the way, rather than the hold that it runs in.
const Entry* holder_of(const Uuid& gpu, const Ledger& ledger) {
  const Entry* holder = nullptr;
  for (const Entry& entry : ledger) {
    if (!entry.claim.covers(gpu) || entry.claim.kind == Kind::released) continue;
    if (holder == nullptr || (holder->claim.kind == Kind::hold && entry.claim.kind == Kind::sublease))
      holder = &entry;
  }
  return holder;
}

string_view describe_shortage(Arena& arena, const LeaseRequest& request, const Availability& gpu) {
  if (gpu.has_unleased_work())
    return arena.concat("in use without a lease", describe_pid(arena, gpu.unleased_pid));
  if (!gpu.lacks_memory(request)) return "promised to an earlier waiter";
  return arena.concat("has ", gpu.memory_left(request) >> 20, " MiB free",
                      gpu.memory_promised > 0 ? " beyond its promises" : "");
}

}  // namespace

string_view describe_user(Arena& arena, uid_t uid, string_view claimed) {
  // The user names here are not those of the users outside.
  const string_view name = is_outsider(uid) ? "" : user_name(arena, uid);
  uid = plain_uid(uid);
  if (!name.empty()) return name;
  return claimed.empty() ? arena.concat("uid ", uid) : arena.concat(claimed, " [uid ", uid, ']');
}

Diagnostic describe_flood(Arena& arena, const Directory& directory, const Ledger& ledger) {
  OwnerTally owners;
  for (const Entry& entry : ledger) owners.add(entry.owner);
  const string_view user =
      owners.leader == kUnknownOwner ? "an unknown user" : describe_user(arena, owners.leader);
  return diagnose(arena, msg::kTooManyLeases, {directory.path, kMostClaims, user});
}

string_view describe_holder(Arena& arena, const Ledger& ledger, const Entry& entry) {
  const Kind kind = entry.claim.kind;
  if (kind == Kind::nameless) return "a job whose lease file was deleted";
  if (kind == Kind::blanket)
    return arena.concat("a lock on the lease directory itself", describe_pid(arena, entry.locker));
  const Details holder = ledger.details_of(entry);
  TextBuilder text(arena);
  text << describe_user(arena, entry.owner, holder.user);
  if (kind == Kind::legacy) return text << " (gpu_lock)";
  if (kind == Kind::newer) return text << " (a newer gpushim)";
  if (kind == Kind::reservation) return text << " (reserved)";
  string_view command = holder.command;
  if (holder.pid != 0)
    text << " (pid " << holder.pid << ", "
         << head(holder.name.empty() ? base_name(take_until(command, ' ')) : holder.name, 16) << ')';
  return text;
}

string_view describe_obstacles(Arena& arena, const LeaseRequest& request, Span<Availability> gpus,
                               const Ledger& ledger) {
  constexpr int kMostObstacles = 3;
  constexpr int kMostGpus = 8;
  List<Obstacle> obstacles(arena);
  int unnamed = 0;
  for (int position = 0; position < count_of(gpus); ++position) {
    const Availability& gpu = gpus[position];
    if (gpu.fits(request) || (request.is_sublease() && gpu.excluded)) continue;
    const bool has_room = gpu.leased + gpu.share_for(request) <= kWholeGpu && !gpu.excluded;
    const Entry* holder =
        has_room && gpu.lacks_memory(request) ? nullptr : holder_of(request.pool[position].gpu->uuid, ledger);
    const string_view reason = holder != nullptr ? "" : describe_shortage(arena, request, gpu);
    Obstacle* obstacle = std::find_if(obstacles.begin(), obstacles.end(), [&](const Obstacle& earlier) {
      return is_same_holder(earlier.holder, holder) && earlier.reason == reason;
    });
    if (obstacle == obstacles.end()) {
      obstacles.push({holder, reason, TextBuilder(arena)});
      if (arena.exhausted()) return {};
      obstacle = obstacles.end() - 1;
    }
    if (++obstacle->gpu_count <= kMostGpus)
      obstacle->gpus.separate(",") << head(request.pool[position].spelling, 12);
    obstacle->has_one_lease &=
        holder == nullptr || holder->claim.id == obstacle->holder->claim.id || holder->owner == kUnknownOwner;
  }
  TextBuilder text(arena);
  for (const Obstacle& obstacle : obstacles) {
    if (&obstacle - obstacles.begin() >= kMostObstacles) {
      unnamed += obstacle.gpu_count;
      continue;
    }
    text.separate("; ") << "GPU " << obstacle.gpus << (obstacle.gpu_count > kMostGpus ? ",... " : " ")
                        << obstacle.reason;
    if (obstacle.holder == nullptr) continue;
    text << "held by "
         << (obstacle.has_one_lease
                 ? describe_holder(arena, ledger, *obstacle.holder)
                 : describe_user(arena, obstacle.holder->owner, ledger.details_of(*obstacle.holder).user));
  }
  if (unnamed > 0) text << "; and " << unnamed << " more";
  if (std::ranges::any_of(gpus, &Availability::has_unleased_work))
    text << "; --min-free SIZE would share a GPU with such work";
  return text.empty() ? "others are claiming them just now" : text.view();
}

}  // namespace gpushim::lease
