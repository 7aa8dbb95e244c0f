#include "interpose/nvidia/contexts.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <execinfo.h>

#include <atomic>

#include "base/catalogue.h"
#include "base/loader.h"
#include "base/print.h"
#include "base/sys.h"
#include "bind/environ.h"
#include "decide/settings/read_settings.h"
#include "interpose/host/late_list.h"
#include "interpose/host/rank_reports.h"
#include "interpose/host/worker_reports.h"
#include "known/saved_text.h"
#include "node/observe.h"

namespace gpushim::contexts {
namespace {

using rank_reports::RunningRank;

std::atomic<bool> is_handled[kMaxGpus];
std::atomic<decltype(Driver::context_state)> context_state;
std::atomic<int> drivers_pid;  // a fork must not ask the driver

// Null if its contexts are not watched.
const RunningRank* watched_rank(CUdevice device) {
  const RunningRank* rank = rank_reports::running();
  const bool is_watched = rank != nullptr && rank->saved.view != View::only;
  return is_watched && device >= 0 && device < std::min<int>(count_of(rank->gpus), kMaxGpus) ? rank : nullptr;
}

void print_backtrace(const RunningRank& rank, CUdevice device) {
  decltype(&backtrace) collect = nullptr;
  decltype(&backtrace_symbols_fd) print = nullptr;
  if (rank.log < LogLevel::info || !loader::resolve(RTLD_DEFAULT, "backtrace", collect) ||
      !loader::resolve(RTLD_DEFAULT, "backtrace_symbols_fd", print)) {
    return;
  }
  print_line(Text<96>("rank ") << rank.saved.rank.number << " opens a context on device " << device
                               << ", which is not its own, here:");
  void* frames[48];
  print(frames, collect(frames, std::size(frames)), 2);
}

// This runs before the driver's own clean-up, which was registered earlier.
void report_unseen_contexts(void* /*unused*/) {
  if (drivers_pid != sys::pid()) return;
  for (CUdevice device = 0; const RunningRank* rank = watched_rank(device); ++device) {
    unsigned flags = 0;
    int is_active = 0;
    if (!is_handled[device] && context_state.load()(device, &flags, &is_active) == CUDA_SUCCESS &&
        is_active != 0 && !is_handled[device].exchange(true)) {
      rank_reports::report_context(*rank, device);
    }
  }
}

}  // namespace

bool should_hook() {
  sys::Scratch arena;
  const Context context = observe(arena, copy_environment(arena), {}, Stage::init, false);
  const Settings settings = read_settings(arena, context);
  if (settings.policy() == Policy::off) return false;
  return settings.view() != View::only || settings.memory() > 0 ||
         worker_reports::may_pile_up(parse_saved(arena, context.saved).value_or(SavedAssignment()), settings);
}

void check_at_exit(const Driver& driver) {
  if (watched_rank(0) == nullptr || driver.context_state == nullptr ||
      context_state.exchange(driver.context_state) != nullptr)
    return;
  drivers_pid = sys::pid();
  abi::__cxa_atexit(report_unseen_contexts, nullptr, nullptr);
}

CUresult before_opening(CUdevice device) {
  static std::atomic<bool> has_denied;
  const RunningRank* rank = watched_rank(device);
  if (rank == nullptr || rank->stray != Stray::deny || rank->owns(device)) return CUDA_SUCCESS;
  if (!has_denied.exchange(true)) {
    sys::Scratch arena;
    const int own = position_in(rank->visible, first_entries(rank->assigned, 1));
    print_diagnostic(
        diagnose(arena, msg::kStrayDenied, {rank->saved.rank.number, device, rank->spelling(device), own}));
    print_backtrace(*rank, device);
  }
  return CUDA_ERROR_NOT_PERMITTED;
}

CUresult after_opening(CUdevice device, CUresult result) {
  const bool is_known = device >= 0 && device < static_cast<int>(kMaxGpus);
  if (result != CUDA_SUCCESS || !is_known || is_handled[device].exchange(true)) return result;
  late_list::check();
  worker_reports::report_context(device);
  const RunningRank* rank = watched_rank(device);
  if (rank == nullptr) return result;
  if (!rank->owns(device) && rank->stray != Stray::allow) print_backtrace(*rank, device);
  rank_reports::report_context(*rank, device);
  return result;
}

}  // namespace gpushim::contexts
