#include "interpose/nvidia/contexts.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <execinfo.h>

#include <atomic>

#include "base/catalogue.h"
#include "base/loader.h"
#include "base/print.h"
#include "base/sys.h"
#include "interpose/host/device_advice.h"
#include "interpose/host/late_list.h"
#include "interpose/host/rank_reports.h"
#include "interpose/host/worker_reports.h"

namespace gpushim::contexts {
namespace {

using rank_reports::RunningRank;

std::atomic<bool> was_opened[kMaxGpus];
// Contexts other than the primary ones. One that finds no room here is taken to stay open.
struct Created {
  std::atomic<CUcontext> context;
  std::atomic<CUdevice> device;
};
Created created_contexts[64];
std::atomic<int> created_on[kMaxGpus];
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

bool is_known(CUdevice device) { return device >= 0 && device < static_cast<int>(kMaxGpus); }

// Nothing if the driver does not say.
std::optional<bool> has_primary(CUdevice device) {
  unsigned flags = 0;
  int is_active = 0;
  if (context_state == nullptr || context_state.load()(device, &flags, &is_active) != CUDA_SUCCESS) return {};
  return is_active != 0;
}

std::atomic<bool> is_exiting;

// The runtime closes its contexts as the process exits, which does not mean that the program was done with
// them.
void after_closing(CUdevice device) {
  const RunningRank* rank = watched_rank(device);
  if (rank != nullptr && !is_exiting && created_on[device] == 0 && has_primary(device) == false)
    rank_reports::on_close(*rank, device);
}

// This runs before the driver's own clean-up, which was registered earlier.
void judge_at_exit(void* /*unused*/) {
  if (drivers_pid != sys::pid() || is_exiting.exchange(true)) return;
  for (CUdevice device = 0; const RunningRank* rank = watched_rank(device); ++device) {
    if (has_primary(device) == true) rank_reports::on_open(*rank, device);
  }
  rank_reports::judge_at_exit();
}

// Exit handlers run in reverse order, and the runtime registers its own after cuInit. So this is done again
// with the first context.
void register_for_exit() {
  if (watched_rank(0) != nullptr) abi::__cxa_atexit(judge_at_exit, nullptr, nullptr);
}

}  // namespace

void check_at_exit(const Driver& driver) {
  if (context_state.exchange(driver.context_state) == nullptr) drivers_pid = sys::pid();
  static std::atomic<bool> is_registered;
  if (watched_rank(0) != nullptr && !is_registered.exchange(true)) register_for_exit();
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

void after_opening(CUdevice device, CUcontext created) {
  if (!is_known(device)) return;
  const RunningRank* rank = watched_rank(device);
  if (created != nullptr && rank != nullptr) {
    ++created_on[device];
    Created* row = std::ranges::find_if(created_contexts, [&](Created& one) {
      CUcontext none = nullptr;
      return one.context.compare_exchange_strong(none, created);
    });
    if (row != std::end(created_contexts)) row->device = device;
  }
  if (!was_opened[device].exchange(true)) {
    device_advice::on_context();
    late_list::check();
    worker_reports::report_context(device);
    register_for_exit();
    if (rank != nullptr && !rank->owns(device) && rank->stray != Stray::allow) print_backtrace(*rank, device);
  }
  if (rank != nullptr) rank_reports::on_open(*rank, device);
}

CUresult destroy(CUresult (*next)(CUcontext), CUcontext context) {
  const CUresult result = next(context);
  if (result != CUDA_SUCCESS || context == nullptr) return result;
  accounts::close_context(memory_queries::key_of(context));
  for (Created& row : created_contexts) {
    const CUdevice device = row.device;
    if (CUcontext expected = context; !row.context.compare_exchange_strong(expected, nullptr)) continue;
    --created_on[device];
    after_closing(device);
    break;
  }
  return result;
}

CUresult end_primary(CUresult (*next)(CUdevice), CUdevice device) {
  const CUresult result = next(device);
  if (!is_known(device) || has_primary(device) != false) return result;
  accounts::close_context(accounts::primary_context(device));
  after_closing(device);
  return result;
}

}  // namespace gpushim::contexts
