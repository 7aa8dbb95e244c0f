#include "interpose/host/memory_limit.h"

#include "base/catalogue.h"
#include "base/print.h"
#include "bind/environ.h"
#include "decide/settings/read_settings.h"
#include "interpose/host/guards.h"
#include "interpose/host/snapshot.h"
#include "known/vendors/table.h"
#include "lease/claims/budget.h"
#include "node/observe.h"

namespace gpushim::memory_limit {
namespace {

struct LimitedJob {
  uint64_t id;
  uint64_t limit;
  string_view lock_dir;
  Span<Uuid> devices;  // by number
  bool warns;
};

std::atomic<const LimitedJob*> own_job;
std::atomic<lease::Budget*> budgets[kMaxGpus];

// It is made at its first use, since a rank that sees many GPUs uses few. Null when there is no memory.
lease::Budget* budget_of(int device) {
  if (lease::Budget* known = budgets[device]) return known;
  const session::Lock lock;
  if (lease::Budget* known = budgets[device]) return known;
  const LimitedJob& job = *own_job;
  lease::Budget* budget = session::lasting_arena().keep(
      [&] { return lease::Budget(job.lock_dir, job.id, job.devices[device], job.limit); });
  sys::Scratch arena;
  if (budget != nullptr && budget->error() != 0 && job.warns)
    print_diagnostic(diagnose(arena, msg::kBudgetIsPrivate, {job.lock_dir, describe_error(budget->error())}));
  return budgets[device] = budget;
}

// Workers that were spread within a lease have claims of their own, and draw on that lease's budget.
uint64_t id_of_job(const SavedAssignment& saved) {
  return saved.is_spread() && saved.parent_assigned_by == AssignedBy::lease ? lease::tag_of(saved.id)
                                                                            : lease::tag_within(saved.id);
}

}  // namespace

bool is_set() {
  enum class Answer { unknown, no, yes };
  static std::atomic<Answer> answer;
  if (answer == Answer::unknown) {
    sys::Scratch arena;
    Context context{.environment = copy_environment(arena), .vendor = &default_vendor()};
    context.site_file = load_site_file(arena, context);
    const Settings settings = read_settings(arena, context);
    answer = settings.memory() > 0 && settings.policy() != Policy::off ? Answer::yes : Answer::no;
  }
  return answer == Answer::yes;
}

void begin(const Binding& binding, const DriverCheck& check) {
  const Settings& settings = binding.facts.settings;
  if (settings.memory() == 0) return;
  Arena& lasting = session::lasting_arena();
  own_job = lasting.keep([&] {
    return LimitedJob{id_of_job(binding.effects.saved), settings.memory(),
                      lasting.concat(settings.lock_dir()), List<Uuid>(lasting, check.shown),
                      settings.logs(LogLevel::warn)};
  });
}

uint64_t of(int device) {
  const LimitedJob* job = own_job;
  return job != nullptr && device >= 0 && device < std::min<int>(count_of(job->devices), kMaxGpus)
             ? job->limit
             : 0;
}

bool take(int device, uint64_t bytes) {
  lease::Budget* budget = budget_of(device);
  return budget != nullptr && budget->take(bytes);
}

void give_back(int device, uint64_t bytes) { budget_of(device)->give_back(bytes); }

uint64_t left(int device) {
  lease::Budget* budget = budget_of(device);
  return budget != nullptr ? budget->left() : 0;
}

void report_refusal(int device, uint64_t bytes) {
  static std::atomic<bool> is_reported;
  if (!own_job.load()->warns || is_reported.exchange(true)) return;
  sys::Scratch arena;
  print_diagnostic(diagnose(arena, msg::kMemoryLimit,
                            {(bytes + (1 << 20) - 1) >> 20, left(device) >> 20, of(device) >> 20}));
}

}  // namespace gpushim::memory_limit
