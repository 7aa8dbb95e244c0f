#include "bind/mps_client.h"

#include "base/catalogue.h"
#include "base/loader.h"
#include "base/print.h"
#include "bind/environ.h"
#include "decide/pool/make_pool.h"
#include "known/schedulers/allocation.h"
#include "lease/launches/launch_log.h"
#include "model/vendor.h"
#include "node/system/helper.h"
#include "node/system/mps.h"

namespace gpushim {
namespace {

constexpr string_view kOtherLockDir =
    "point --lock-dir (GPUSHIM_LOCK_DIR) at a short, local path that you can write";

// Empty if one of them is unknown.
string_view spell_uuids(Arena& arena, Span<PoolEntry> entries) {
  TextBuilder uuids(arena);
  for (const PoolEntry& entry : entries) {
    if (!entry.identified()) return "";
    uuids.separate(",") << entry.gpu->full_uuid();
  }
  return uuids;
}

Span<PoolEntry> visible_entries(Arena& arena, const Binding& binding) {
  const Span<PoolEntry> pool = binding.facts.pool.entries;
  List<PoolEntry> visible(arena);
  for (string_view rest = binding.effects.visible; !rest.empty();) {
    const auto entry = std::ranges::find(pool, take_until(rest, ','), &PoolEntry::spelling);
    visible.push(entry != pool.end() ? *entry : PoolEntry{});
  }
  return visible;
}

// Ranks share a daemon for the GPUs of their launch. A process with no rank needs one only for what it sees.
string_view gpus_of_daemon(Arena& arena, const Binding& binding) {
  const Facts& facts = binding.facts;
  const SavedAssignment& saved = binding.effects.saved;
  const Pool pool =
      saved.launch_gpus.empty()
          ? Pool()
          : make_pool(arena, facts.context, {.list = {saved.launch_gpus, saved.pci_order}}, facts.machine);
  // In the node's order, which is the same for all whatever their lists say.
  const Span<PoolEntry> visible = visible_entries(arena, binding);
  TextBuilder uuids(arena);
  for (const Gpu& gpu : facts.machine.gpus) {
    for (const Span<PoolEntry> entries : {pool.entries, visible}) {
      if (std::ranges::count(entries, &gpu, &PoolEntry::gpu) == 0) continue;
      uuids.separate(",") << gpu.full_uuid();
      break;
    }
  }
  return uuids;
}

string_view path_of_commands(Arena& arena) {
  const sys::Fd library = sys::open(loader::own_library(arena).data(), O_PATH);
  const string_view path = sys::read_link(arena, arena.concat("/proc/self/fd/", library.get()).data());
  return arena.concat(directory_name(path), "/gpushim/commands");
}

}  // namespace

MpsClient::MpsClient(Arena& arena, const Binding& binding)
    : arena_(arena), binding_(binding), lent_(arena), before_(arena) {
  const Facts& facts = binding.facts;
  const Vendor& vendor = *facts.context.vendor;
  const bool has_own = facts.settings.mps();
  if (!binding.assignment.is_assigned() || facts.context.is_late ||
      !(has_own || facts.machine.served_by_later_mps))
    return;
  const string_view uuids = spell_uuids(arena, visible_entries(arena, binding));
  if (uuids.empty() && has_own) go_without("gpushim cannot tell which its GPUs are", "run 'gpushim doctor'");
  if (uuids.empty() || (has_own && !join_own_daemon())) return;
  lent_.push({vendor.list_variable, uuids});
  if (has_own) lent_.push({vendor.mps_variable, directory_});
  for (const Change& change : lent_) {
    const Value value = current_environment().find(change.name);
    before_.push({change.name, value ? Value(arena.concat(*value)) : Value()});
  }
  write_environment(arena, lent_, false);
}

bool MpsClient::go_without(string_view cause, string_view remedy) const {
  if (binding_.facts.settings.logs(LogLevel::warn))
    print_diagnostic(diagnose(arena_, msg::kNoMps, {cause, remedy}));
  return false;
}

// A keeper that is ending has the lock, and then removes the directory.
long MpsClient::hold_directory() {
  long error = -EAGAIN;
  for (int attempt = 0; attempt < 3000 && error == -EAGAIN; ++attempt) {
    if (attempt > 0) sys::sleep(10 * sys::kMillisecond);
    const long made = sys::call(SYS_mkdirat, AT_FDCWD, directory_.data(), 0700);
    if (made != 0 && made != -EEXIST) return made;
    const sys::Fd home = sys::open(directory_.data(), O_DIRECTORY | O_NOFOLLOW);
    struct stat status {};
    if (sys::stat(home.get(), status) == 0 && status.st_uid != sys::uid()) return -EPERM;
    clients_ =
        home ? sys::open(lease::kMpsClientsFile, O_RDWR | O_CREAT, home.get(), 0600) : sys::Fd(home.get());
    error = clients_ ? lease::set_lock(clients_.get(), F_RDLCK, 0, 1) : clients_.get();
    if (error == -ENOENT || (error == 0 && sys::stat(clients_.get(), status) == 0 && status.st_nlink == 0))
      error = -EAGAIN;
  }
  return error;
}

// Returns why it has failed, if the keeper says.
string_view MpsClient::start_daemon(string_view gpus) const {
  const Vendor& vendor = *binding_.facts.context.vendor;
  const string_view commands = path_of_commands(arena_);
  if (sys::access(commands.data(), X_OK) != 0) return arena_.concat('\'', commands, "' is missing");
  const char* const arguments[] = {commands.data(), "mps-keeper", nullptr};
  const Change changes[] = {{vendor.list_variable, gpus}, {vendor.mps_variable, directory_}};
  return run_helper(arena_, arguments, copy_environment(arena_), changes);
}

bool MpsClient::join_own_daemon() {
  const SavedAssignment& saved = binding_.effects.saved;
  const string_view gpus = gpus_of_daemon(arena_, binding_);
  // Processes with no rank share the daemon for their GPUs. A scheduler kills it with the job that started
  // it.
  const uint64_t job = saved.has_rank ? lease::identify_launch(arena_, saved).id
                                      : hash_text(name_of_allocation(arena_, binding_.facts.context));
  directory_ = arena_.concat(binding_.facts.settings.lock_dir(), '/', lease::kMpsPrefix,
                             Text<16>().hex(hash_text(gpus, job ^ sys::uid()), 16));
  constexpr size_t kLongestDirectory = 88;  // a socket's path has 107 bytes, and the daemon adds a name
  const long error = directory_.size() > kLongestDirectory ? -ENAMETOOLONG : hold_directory();
  if (error == -EAGAIN)
    return go_without(arena_.concat("an earlier daemon in '", directory_, "' has not ended within 30 s"),
                      "see whether its keeper, gpushim-mps, is stopped");
  if (error != 0)
    return go_without(arena_.concat("it cannot use '", directory_, "': ", describe_error(error)),
                      kOtherLockDir);

  const lease::Flock turn(clients_.get(), 90 * sys::kSecond);
  const string_view failure = has_mps_daemon(arena_, directory_) ? "" : start_daemon(gpus);
  if (!has_mps_daemon(arena_, directory_))
    return go_without(failure.empty() ? "its daemon did not start" : failure,
                      "install NVIDIA's MPS, or drop --mps (GPUSHIM_MPS)");
  lease::pin(clients_.get());
  return true;
}

void MpsClient::finish(bool has_driver_started) {
  List<Change> changes(arena_);
  for (size_t i = 0; i < lent_.size(); ++i) {
    if (current_environment().find(lent_[i].name) == lent_[i].value) changes.push(before_[i]);
  }
  if (!changes.empty()) write_environment(arena_, changes, false);
  if (lent_.empty() || directory_.empty()) return;
  if (!has_driver_started) return print_diagnostic(diagnose(arena_, msg::kMpsFailed, {directory_}));
  if (!has_mps_daemon(arena_, directory_)) go_without("the job's daemon has died", "start the job again");
}

void MpsClient::leave_to_program() {
  if (!lent_.empty() && clients_) sys::keep_across_exec(std::move(clients_));
}

}  // namespace gpushim
