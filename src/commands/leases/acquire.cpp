// gpushim acquire, gpushim release
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/print.h"
#include "commands/common/commands.h"
#include "commands/common/output.h"
#include "commands/common/self.h"
#include "commands/leases/caller.h"
#include "commands/leases/keeper.h"
#include "commands/leases/releasing.h"
#include "known/vendors/amd.h"
#include "lease/queue/ticket.h"
#include "model/quantities.h"
#include "node/nvidia/driver.h"

namespace gpushim::cli {
namespace {

// The caller cannot be given CUDA_DEVICE_ORDER, without which an index may be another card, even of the same
// model.
bool are_indices_safe(const Facts& facts, Span<PoolEntry> entries) {
  const VisibleList& list = facts.plan.pool.list;
  if (list.text || !facts.pool.needs_pci_order) return true;
  if (facts.machine.renumbers(list.pci_order)) return false;
  if (list.pci_order || facts.machine.gpus.size() == 1) return true;
  const Span<Uuid> shown = ask_driver_order(arena(), facts.context.environment, {spell(arena(), entries)});
  return shown.empty() || std::ranges::equal(shown, lease::uuids_of(arena(), entries));
}

// The caller sets one variable, and `release` must find the same GPUs in what was printed. UUIDs do both.
std::string spell_for_hip(const Facts& facts, Span<PoolEntry> entries) {
  const amd::Gpus gpus = amd::gpus_numbered(arena(), facts.context, spell(arena(), entries));
  const auto is_safe = [&](const Gpu* gpu) {
    return gpu->index == gpu->driver_ordinal && !facts.context.environment.find(amd::kRocrList);
  };
  if (!std::ranges::all_of(gpus, &Gpu::has_own_id) && !std::ranges::all_of(gpus, is_safe))
    throw Failure(
        "these GPUs have no ids of their own, and HIP numbers them differently from amd-smi; use 'gpushim "
        "run'");
  return std::string(amd::spell_for_rocr(arena(), gpus));
}

std::string spell_for_caller(const Facts& facts, Span<PoolEntry> entries) {
  if (facts.context.vendor == &amd::kVendor) return spell_for_hip(facts, entries);
  if (are_indices_safe(facts, entries)) return std::string(spell(arena(), entries));
  TextBuilder uuids(arena());
  for (const PoolEntry& entry : entries) uuids.separate(",") << entry.gpu->full_uuid();
  return std::string(uuids.view());
}

void print_gpus(const Facts& facts, Span<int> positions, const HoldDuration& hold_duration, bool json) {
  const Span<PoolEntry> entries = facts.pool.at(arena(), positions);
  std::vector<std::string> uuids;
  for (const PoolEntry& entry : entries) uuids.emplace_back(entry.gpu->full_uuid());
  const std::string visible = spell_for_caller(facts, entries);
  json ? print_json({{"visible_devices", visible},
                     {"uuids", uuids},
                     {"pid", number_or_null(hold_duration.duration ? -1 : hold_duration.pid)}})
       : print(visible + '\n');
}

int extend(const std::string& devices, const HoldDuration& hold_duration, bool json) {
  OwnPool own(Purpose::look_at_pool);
  const Span<int> positions = positions_named(own, devices);
  lease::Ledger ledger(arena(), own.directory.fd());
  if (const long error = ledger.add_all()) fail(own.directory.describe_failure(arena(), error));
  std::vector<std::pair<lease::Entry, lease::Details>> reservations;
  for (const PoolEntry& gpu : own.facts.pool.at(arena(), positions)) {
    const size_t before = reservations.size();
    for (const lease::Entry& entry : ledger) {
      if (entry.claim.kind == lease::Kind::reservation && entry.owner == sys::uid() &&
          entry.claim.uuid == gpu.gpu->uuid)
        reservations.emplace_back(entry, ledger.details_of(entry));
    }
    if (reservations.size() > before && reservations.back().second.gpus == 0)
      throw Failure(fmt::format(
          "the end of the reservation on GPU {} is unknown, because '{}' was full when it was made; "
          "make room there, release it, and reserve it again",
          gpu.spelling, own.directory.path));
    if (reservations.size() == before)
      throw Failure(
          fmt::format("you have not reserved GPU {}; see 'gpushim status --mine', or leave out --extend",
                      gpu.spelling),
          kExitProblem);
  }
  for (const auto& [entry, details] : reservations) {
    if (details.until != 0) extend_reservation(own, entry, details, hold_duration.duration.value_or(0));
  }
  print_gpus(own.facts, positions, hold_duration, json);
  return 0;
}

int remove_dead_files() {
  const lease::Directory directory(arena(), valid_settings(observe_self()).lock_dir());
  if (const long error = directory.check_writable()) fail(directory.describe_failure(arena(), error));
  lease::Sweeper sweeper;
  lease::Ledger(arena(), directory.fd()).add_all(&sweeper);
  for (const lease::TicketName& name : lease::list_tickets(arena(), directory.fd()))
    sweeper.sweep(lease::ProbedFile(directory.fd(), name.c_str()));
  print(fmt::format("Removed {} dead file(s){}.\n", sweeper.removed,
                    sweeper.left.files > 0
                        ? fmt::format("; {} are other users', which root can remove", sweeper.left.files)
                        : ""));
  return 0;
}

}  // namespace

int run_acquire(const AcquireOptions& options, bool json) {
  HoldDuration hold_duration;
  if (options.duration) {
    hold_duration.duration = parse_duration(clean_value(*options.duration));
    if (hold_duration.duration.value_or(0) == 0) {
      throw Failure(fmt::format("--for '{}' is not valid; use {}", *options.duration,
                                string_view(spec_of(Setting::wait).accepts)));
    }
    // Nobody reserves a GPU for a few seconds, but a number alone has always meant that.
    const int bare = parse_int(clean_value(*options.duration)).value_or(0);
    if (bare > 0 && bare < 60 && valid_settings(observe_self()).logs(LogLevel::warn))
      print_line(fmt::format("--for {0} is {0} second(s); for hours, write --for {0}h", bare));
  } else {
    hold_duration.pid = options.pid ? *options.pid : find_caller();
  }
  if (options.extend) return extend(*options.extend, hold_duration, json);
  Hold hold(Purpose::hold, hold_duration);
  if (hold.facts().context.vendor == &amd::kVendor)  // a refusal must come before there is a keeper
    spell_for_hip(hold.facts(), hold.facts().pool.at(arena(), hold.positions()));
  hold.start_keeper();
  print_gpus(hold.facts(), hold.positions(), hold_duration, json);
  return 0;
}

int run_release(const ReleaseOptions& options) {
  if (options.dead) return remove_dead_files();
  if (!options.devices)
    throw Failure(
        "release needs what 'gpushim acquire' printed, or an id; 'gpushim status --mine' lists both");
  const OwnPool own(Purpose::look_at_pool);
  if (!options.pid && release_by_id(own, clean_value(*options.devices))) return 0;
  release_positions(own, positions_named(own, *options.devices), options.pid);
  return 0;
}

}  // namespace gpushim::cli
