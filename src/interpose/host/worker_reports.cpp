#include "interpose/host/worker_reports.h"

#include <atomic>

#include "base/catalogue.h"
#include "base/print.h"
#include "interpose/host/snapshot.h"
#include "lease/launches/launch_log.h"

namespace gpushim::worker_reports {
namespace {

struct Worker {
  Span<Uuid> devices;   // by number
  string_view visible;  // the same, as they are spelled
  string_view lock_dir;
  uint64_t lease;
  int parent;
};

std::atomic<const Worker*> own_worker;

bool may_pile_up(const SavedAssignment& saved, const Settings& settings) {
  return saved.assigned_by == AssignedBy::lease && !saved.has_rank && saved.visible == saved.assigned &&
         count_entries(saved.assigned) > 1 && !settings.set_by_user(Setting::unranked) &&
         settings.logs(LogLevel::warn);
}

}  // namespace

void begin(const Binding& binding, const DriverCheck& check) {
  const Facts& facts = binding.facts;
  if (check.agreement != Agreement::exact || !may_pile_up(binding.effects.saved, facts.settings)) return;
  Arena& lasting = session::lasting_arena();
  own_worker = lasting.keep([&] {
    return Worker{List<Uuid>(lasting, check.shown), lasting.concat(binding.effects.visible),
                  lasting.concat(facts.settings.lock_dir()), binding.effects.saved.id,
                  facts.context.parent_pid};
  });
}

// The job's processes write their contexts into a launch log, with their parent in the place of a rank. Only
// siblings are taken for a pool, because a parent and its child often mean to share a GPU.
void report_context(int device) {
  const Worker* worker = own_worker;
  if (worker == nullptr || device >= count_of(worker->devices)) return;
  sys::Scratch arena;
  lease::LaunchLog log(arena, {arena, worker->lock_dir}, {worker->lease}, worker->parent,
                       hash_text(Text<16>() << sys::pid()));
  const Span<GpuUse> earlier = log.add_use(worker->devices[device], true);
  const auto is_on_first = [&](const GpuUse& use) { return use.gpu == worker->devices[0].view(); };
  // A worker on any other device has chosen it.
  if (device != 0 || !std::ranges::all_of(earlier, is_on_first) ||
      std::ranges::count(earlier, worker->parent, &GpuUse::rank) == 0)
    return;
  if (worker->devices.size() > 1 && log.is_first_to_say(msg::kWorkersPileUp.code))
    print_diagnostic(
        diagnose(arena, msg::kWorkersPileUp, {entry_at(worker->visible, 0), entry_at(worker->visible, 1)}));
}

}  // namespace gpushim::worker_reports
