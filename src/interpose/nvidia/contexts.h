// Watches the contexts that a process opens and closes.
#pragma once

#include "interpose/memory/accounts.h"
#include "interpose/nvidia/memory_queries.h"
#include "node/nvidia/driver.h"

namespace gpushim::contexts {

// Called once the driver runs. A program may have fetched the driver's own function past gpushim, so a rank
// also asks the driver for its primary contexts as it exits.
void check_at_exit(const Driver& driver);

// Around a call that opens a context. The first returns an error if --stray deny forbids it.
CUresult before_opening(CUdevice device);
// `created` is null for the primary context.
void after_opening(CUdevice device, CUcontext created);

template <typename Call>
CUresult open(CUdevice device, bool is_primary, const CUcontext* context, Call call) {
  if (const CUresult error = before_opening(device)) return error;
  const std::optional<bool> is_charged = accounts::reserve_context(device, is_primary);
  if (!is_charged) return CUDA_ERROR_OUT_OF_MEMORY;
  const CUresult result = call();
  if (*is_charged) {
    accounts::settle_context(device, is_primary,
                             result == CUDA_SUCCESS ? memory_queries::key_of(*context) : 0);
    memory_queries::watch_graphs(device);
  }
  if (result == CUDA_SUCCESS) after_opening(device, is_primary ? nullptr : *context);
  return result;
}

// The hooks.
CUresult destroy(CUresult (*next)(CUcontext), CUcontext context);
CUresult end_primary(CUresult (*next)(CUdevice), CUdevice device);
inline CUresult retain_primary(const Driver&, CUresult (*next)(CUcontext*, CUdevice), CUcontext* context,
                               CUdevice device) {
  return open(device, true, context, [&] { return next(context, device); });
}
// The versions of cuCtxCreate differ in the parameters between the context and the flags.
template <typename... Parameters>
struct Create {
  static CUresult hook(const Driver&, CUresult (*next)(CUcontext*, Parameters..., unsigned, CUdevice),
                       CUcontext* context, Parameters... parameters, unsigned flags, CUdevice device) {
    return open(device, false, context, [&] { return next(context, parameters..., flags, device); });
  }
};

}  // namespace gpushim::contexts
