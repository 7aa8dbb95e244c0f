#include "interpose/host/memory_limit.h"

#include "base/catalogue.h"
#include "base/print.h"
#include "bind/environ.h"
#include "bind/job_descriptor.h"
#include "decide/plan/plan.h"
#include "decide/settings/read_settings.h"
#include "interpose/host/guards.h"
#include "interpose/host/session.h"
#include "known/saved_text.h"
#include "lease/claims/budget.h"
#include "lease/launches/launch_log.h"
#include "node/observe.h"

namespace gpushim::memory_limit {
namespace {

struct LimitedJob {
  Span<MemoryLimit> limits = {};
  uint64_t least = 0;
  string_view lock_dir = {};
  string_view leased = {};  // UUIDs with commas between; empty without a lease
  Span<Uuid> devices = {};  // by number
  bool is_job = false;      // and not just some process on a node whose site has a default limit
  bool warns = false;
  int pid = 0;
};

struct Budgets {
  Span<lease::Budget*> all;
};

std::atomic<const LimitedJob*> own_job;
std::atomic<const Budgets*> budgets[kMaxGpus];

// Without a lease, the limit is the setting's, and a launch's ranks share it.
LimitedJob describe_job(Arena& arena, const Settings& settings, const SavedAssignment& saved) {
  List<MemoryLimit> limits(arena, saved.memory_limits);
  if (limits.empty() && settings.memory() > 0) {
    sys::Scratch scratch;
    limits.push({lease::identify_launch(scratch, saved).id, settings.memory()});
  }
  if (limits.empty()) return {};
  return {.limits = limits,
          .least = least_of(limits),
          .lock_dir = arena.concat(settings.lock_dir()),
          .leased = arena.concat(saved.lease.uuids),
          .is_job = !saved.assigned.empty() || settings.set_by_user(Setting::memory),
          .warns = settings.logs(LogLevel::warn),
          .pid = sys::pid()};
}

// The job as the process has inherited it.
LimitedJob inherited_job(Arena& arena) {
  const Context context = observe(arena, with_job_variables(arena, copy_environment(arena)),
                                  session::host_program(arena), Stage::init, false);
  const Settings settings = read_settings(arena, context);
  if (settings.policy() == Policy::off) return {};
  return describe_job(arena, settings,
                      make_plan(arena, context, {}, settings).saved.value_or(SavedAssignment()));
}

// They are made at their first use, since a rank that sees many GPUs uses few. None when there is no memory.
Span<lease::Budget*> budgets_of(int device) {
  if (const Budgets* known = budgets[device]) return known->all;
  const session::Lock lock;
  if (const Budgets* known = budgets[device]) return known->all;
  const LimitedJob& job = *own_job;
  Arena& lasting = session::lasting_arena();
  List<lease::Budget*> made(lasting);
  long error = 0;
  for (const MemoryLimit& limit : job.limits) {
    lease::Budget* budget =
        lasting.keep([&] { return lease::Budget(job.lock_dir, limit.id, job.devices[device], limit.bytes); });
    if (budget == nullptr) return {};
    if (error == 0) error = budget->error();
    made.push(budget);
  }
  sys::Scratch arena;
  if (error != 0 && job.warns)
    print_diagnostic(diagnose(arena, msg::kBudgetIsPrivate, {job.lock_dir, describe_error(error)}));
  budgets[device] = lasting.keep([&] { return Budgets{made}; });
  return made;
}

}  // namespace

bool is_set() {
  enum class Answer { unknown, no, yes };
  static std::atomic<Answer> answer;
  if (own_job != nullptr) return true;
  if (answer == Answer::unknown) {
    sys::Scratch arena;
    answer = inherited_job(arena).least > 0 ? Answer::yes : Answer::no;
  }
  return answer == Answer::yes;
}

void begin(const Binding& binding, const DriverCheck& check) {
  Arena& lasting = session::lasting_arena();
  LimitedJob job = describe_job(lasting, binding.facts.settings, binding.effects.saved);
  if (job.least == 0) return;
  job.devices = List<Uuid>(lasting, check.shown);
  own_job = lasting.keep([&] { return job; });
}

bool is_in_fork() {
  const LimitedJob* job = own_job;
  return job != nullptr && job->pid != sys::pid();
}

uint64_t of(int device) {
  const LimitedJob* job = own_job;
  return job != nullptr && device >= 0 && device < std::min<int>(count_of(job->devices), kMaxGpus)
             ? job->least
             : 0;
}

bool take(int device, uint64_t bytes) {
  const Span<lease::Budget*> all = budgets_of(device);
  for (size_t taken = 0; taken < all.size(); ++taken) {
    if (all[taken]->take(bytes)) continue;
    for (lease::Budget* budget : all.first(taken)) budget->give_back(bytes);
    return false;
  }
  return !all.empty();
}

void take_anyway(int device, uint64_t bytes) {
  for (lease::Budget* budget : budgets_of(device)) budget->take_anyway(bytes);
}

void give_back(int device, uint64_t bytes) {
  for (lease::Budget* budget : budgets_of(device)) budget->give_back(bytes);
}

uint64_t left(int device) {
  uint64_t least = of(device);
  for (lease::Budget* budget : budgets_of(device)) least = std::min(least, budget->left());
  return least;
}

bool is_exceeded(int device) { return std::ranges::any_of(budgets_of(device), &lease::Budget::is_exceeded); }

void report_refusal(int device, uint64_t bytes) {
  static std::atomic<bool> is_reported;
  if (!own_job.load()->warns || is_in_fork() || is_reported.exchange(true)) return;
  sys::Scratch arena;
  const uint64_t mebibytes = (bytes >> 20) + (bytes % (1 << 20) > 0 ? 1 : 0);
  print_diagnostic(diagnose(arena, msg::kMemoryLimit, {mebibytes, left(device) >> 20, of(device) >> 20}));
}

// A job that has no lease yet will be limited on whichever GPU it gets.
std::optional<Room> room_on(const Uuid& gpu) {
  sys::Scratch arena;
  const LimitedJob* bound = own_job;
  const LimitedJob job = bound != nullptr ? *bound : inherited_job(arena);
  if (!job.is_job || !(job.leased.empty() || has_word(job.leased, gpu, ','))) return {};
  Room room{job.least, job.least};
  for (const MemoryLimit& limit : job.limits) {
    const uint64_t used = lease::Budget::used_by_job(job.lock_dir, limit.id, gpu);
    room.left = std::min(room.left, limit.bytes - std::min(limit.bytes, used));
  }
  return room;
}

}  // namespace gpushim::memory_limit
