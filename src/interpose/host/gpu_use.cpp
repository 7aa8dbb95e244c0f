#include "interpose/host/gpu_use.h"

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
#include "interpose/host/worker_reports.h"

namespace gpushim::gpu_use {
namespace {

using rank_reports::RunningRank;

std::atomic<bool> was_opened[kMaxGpus];
std::atomic<bool> is_exiting;
std::atomic<int> judged_pid;  // a fork's exit is not the rank's
std::atomic<void (*)()> vendors_last_look;

void print_backtrace(const RunningRank& rank, int device) {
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

void judge_now(void* /*unused*/) {
  if (judged_pid != sys::pid() || is_exiting.exchange(true)) return;
  if (const auto last_look = vendors_last_look.load()) last_look();
  rank_reports::judge_at_exit();
}

void register_for_exit() {
  if (watched_rank(0) == nullptr) return;
  int nobody = 0;
  judged_pid.compare_exchange_strong(nobody, sys::pid());
  abi::__cxa_atexit(judge_now, nullptr, nullptr);
}

}  // namespace

const RunningRank* watched_rank(int device) {
  const RunningRank* rank = rank_reports::running();
  const bool is_watched = rank != nullptr && rank->saved.view != View::only;
  return is_watched && device >= 0 && device < std::min<int>(count_of(rank->gpus), kMaxGpus) ? rank : nullptr;
}

bool is_denied(int device) {
  static std::atomic<bool> has_denied;
  const RunningRank* rank = watched_rank(device);
  if (rank == nullptr || rank->stray != Stray::deny || rank->owns(device)) return false;
  if (!has_denied.exchange(true)) {
    sys::Scratch arena;
    const int own = position_in(rank->visible, first_entries(rank->assigned, 1));
    print_diagnostic(
        diagnose(arena, msg::kStrayDenied, {rank->saved.rank.number, device, rank->spelling(device), own}));
    print_backtrace(*rank, device);
  }
  return true;
}

void on_open(int device) {
  if (device < 0 || device >= static_cast<int>(kMaxGpus)) return;
  const RunningRank* rank = watched_rank(device);
  if (!was_opened[device].exchange(true)) {
    device_advice::on_context();
    late_list::check();
    worker_reports::report_context(device);
    // A runtime registers its own handler after the driver has started, and ours must run before that.
    register_for_exit();
    if (rank != nullptr && !rank->owns(device) && rank->stray != Stray::allow) print_backtrace(*rank, device);
  }
  if (rank != nullptr) rank_reports::on_open(*rank, device);
}

// A runtime closes its contexts as the process exits, which does not mean that the program was done with
// them.
void on_close(int device) {
  const RunningRank* rank = watched_rank(device);
  if (rank != nullptr && !is_exiting) rank_reports::on_close(*rank, device);
}

void judge_at_exit(void (*last_look)()) {
  if (watched_rank(0) != nullptr && vendors_last_look.exchange(last_look) == nullptr) register_for_exit();
}

}  // namespace gpushim::gpu_use
