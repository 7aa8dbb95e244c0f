#include "interpose/nvidia/contexts.h"

#include <atomic>

#include "interpose/host/gpu_use.h"

namespace gpushim::contexts {
namespace {

using gpu_use::watched_rank;

// Contexts other than the primary ones. One that finds no room here is taken to stay open.
struct Created {
  std::atomic<CUcontext> context;
  std::atomic<CUdevice> device;
};
Created created_contexts[64];
std::atomic<int> created_on[kMaxGpus];
std::atomic<decltype(Driver::context_state)> context_state;

bool is_known(CUdevice device) { return device >= 0 && device < static_cast<int>(kMaxGpus); }

// Nothing if the driver does not say.
std::optional<bool> has_primary(CUdevice device) {
  unsigned flags = 0;
  int is_active = 0;
  if (context_state == nullptr || context_state.load()(device, &flags, &is_active) != CUDA_SUCCESS) return {};
  return is_active != 0;
}

void after_closing(CUdevice device) {
  if (watched_rank(device) != nullptr && created_on[device] == 0 && has_primary(device) == false)
    gpu_use::on_close(device);
}

void find_primary_contexts() {
  for (CUdevice device = 0; const rank_reports::RunningRank* rank = watched_rank(device); ++device) {
    if (has_primary(device) == true) rank_reports::on_open(*rank, device);
  }
}

}  // namespace

void check_at_exit(const Driver& driver) {
  context_state = driver.context_state;
  gpu_use::judge_at_exit(find_primary_contexts);
}

CUresult before_opening(CUdevice device) {
  return gpu_use::is_denied(device) ? CUDA_ERROR_NOT_PERMITTED : CUDA_SUCCESS;
}

void after_opening(CUdevice device, CUcontext created) {
  if (created != nullptr && watched_rank(device) != nullptr) {
    ++created_on[device];
    Created* row = std::ranges::find_if(created_contexts, [&](Created& one) {
      CUcontext none = nullptr;
      return one.context.compare_exchange_strong(none, created);
    });
    if (row != std::end(created_contexts)) row->device = device;
  }
  gpu_use::on_open(device);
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
