#include "commands/leases/own_pool.h"

#include <fmt/format.h>

#include "base/catalogue.h"
#include "decide/settings/site_file.h"
#include "known/saved_text.h"
#include "model/quantities.h"

namespace gpushim::cli {

Context context_for(Purpose purpose) {
  // `acquire` checks only the GPUs that it comes to. gpu_lock's ids are device numbers, which depend on every
  // card.
  Context context = purpose == Purpose::hold ? observe_self() : observe_for_report();
  context.purpose = purpose;
  valid_settings(context);
  const VisibleList visible = context.vendor->list_in(arena(), context);
  const string_view variable = visible.variable.empty() ? context.vendor->list_variable : visible.variable;
  const Value list = visible.text;
  if (purpose != Purpose::look_at_node && hides_all_gpus(list))
    throw NoGpus(fmt::format("{}='{}' hides every GPU; unset it", variable, list.value_or("")));
  // The caller goes on with the list that it has, so a saved assignment must not change the pool.
  const std::optional<SavedAssignment> saved = parse_saved(arena(), std::exchange(context.saved, {}));
  const bool holds = purpose == Purpose::hold || purpose == Purpose::hold_one_gpu;
  if (holds && saved && saved->lease && list == saved->visible) {
    throw Failure(fmt::format(
        "this process runs under a lease on GPU {} already; use that, or unset {} to lease another",
        saved->assigned, variable));
  }
  return context;
}

void require_pool(const Facts& facts) {
  const Pool& pool = facts.pool;
  if (pool.stop && pool.stop->outcome == Outcome::no_gpus) throw NoGpus(pool.stop->error.line(arena()));
  if (pool.stop) fail(with_line_at_fault(arena(), facts.context.site_file, facts.settings, pool.stop->error));
  if (!pool.identified())
    fail(diagnose(arena(), msg::kCannotIdentify,
                  {pool.spelled, "a lease", facts.context.vendor->list_variable}));
}

OwnPool::OwnPool(Purpose purpose)
    : facts(dry_run(context_for(purpose), node).facts), directory(arena(), facts.settings.lock_dir()) {
  // The node's unusable cards are worth a report even if there are no others.
  const bool has_only_unusable = facts.machine.gpus.empty() && !facts.machine.unusable.empty();
  if (purpose != Purpose::look_at_node || !has_only_unusable) require_pool(facts);
}

Span<int> positions_named(const OwnPool& own, const std::string& devices) {
  const DeviceSelection selection = select_devices(arena(), own.facts.pool, clean_value(devices));
  if (selection.positions.empty() || !selection.unknown.empty())
    throw Failure(fmt::format("'{}' is not among the GPUs here ({}); give what 'gpushim acquire' printed",
                              devices, own.facts.pool.spelled));
  return selection.positions;
}

}  // namespace gpushim::cli
