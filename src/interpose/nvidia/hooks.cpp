#include "interpose/nvidia/hooks.h"

#include <dlfcn.h>

#include <atomic>

#include "base/loader.h"
#include "bind/environ.h"
#include "interpose/host/definitions.h"
#include "interpose/host/device_advice.h"
#include "interpose/host/real_dlsym.h"
#include "interpose/nvidia/contexts.h"
#include "interpose/nvidia/device_calls.h"

// cuda.h renames this to its second version.
#undef cuGetProcAddress

// Older headers lack this.
struct CUctxCreateParams_st;

namespace gpushim {

// Where a hook goes on to. One that was fetched goes to the driver. One that was linked goes to the next
// definition, which may be another interposer that fetches the driver's: with one target for both, that would
// loop.
struct Targets {
  std::atomic<void*> fetched;
  std::atomic<void*> linked;
};

struct Hook {
  string_view name;  // as it is exported; it ends in a zero byte
  int since;  // the first CUDA version for which cuGetProcAddress means this one by the name without _vN
  bool opens_context;
  Targets* targets;
  void* (*fetched)();
};

namespace {

// The driver's own functions, once it has been found.
class SharedDriver {
 public:
  bool adopt(void* library) {
    Driver driver;
    if (!driver.resolve(library)) return false;
    device_count_ = driver.device_count;
    device_get_ = driver.device_get;
    device_uuid_ = driver.device_uuid;
    device_bus_id_ = driver.device_bus_id;
    context_state_ = driver.context_state;
    listen_to_log_ = driver.listen_to_log;
    init_ = driver.init;  // last, since it says that the others are there
    return true;
  }
  Driver get() const {
    return {init_, device_count_, device_get_, device_uuid_, device_bus_id_, context_state_, listen_to_log_};
  }

 private:
  std::atomic<decltype(Driver::init)> init_;
  std::atomic<decltype(Driver::device_count)> device_count_;
  std::atomic<decltype(Driver::device_get)> device_get_;
  std::atomic<decltype(Driver::device_uuid)> device_uuid_;
  std::atomic<decltype(Driver::device_bus_id)> device_bus_id_;
  std::atomic<decltype(Driver::context_state)> context_state_;
  std::atomic<decltype(Driver::listen_to_log)> listen_to_log_;
};
constinit SharedDriver shared_driver;

// A later CUDA may add a version of a function with other parameters.
constexpr int kFirstUnknownVersion = 14000;

// Finds all that needs the dynamic loader, before any lock is taken. Null if there is no such function.
void* resolve_target(std::atomic<void*>& target, const char* name, const void* caller) {
  if (target.load() != nullptr && shared_driver.get().init != nullptr) return target;
  const QuietLookups quiet;
  if (target.load() == nullptr) target = hidden_definition(name, caller);
  if (target.load() == nullptr) {  // a tail call hides the library that has the driver in its scope
    void* loaded = dlopen(kDriverLibrary, RTLD_LAZY | RTLD_NOLOAD);
    if (loaded == nullptr) return nullptr;
    target = loader::symbol(loaded, name);
  }
  void* library = library_at(target);
  if (!(is_in_driver(target) && shared_driver.adopt(library)) &&
      !shared_driver.adopt(loader::open(kDriverLibrary)))
    shared_driver.adopt(library);
  return target;
}

// The two entry points of one hook. Its handler takes the driver, the function to go on to, and the
// arguments.
template <auto handler>
struct Hooked;

template <typename... Arguments, CUresult (*handler)(const Driver&, CUresult (*)(Arguments...), Arguments...)>
struct Hooked<handler> {
  static inline constinit Targets targets;

  static CUresult call(void* target, Arguments... arguments) {
    const auto next = reinterpret_cast<CUresult (*)(Arguments...)>(target);
    const Driver driver = shared_driver.get();
    // A program reaches a linked hook with no driver behind it only through a weak reference.
    if (next == nullptr) return CUDA_ERROR_NO_DEVICE;
    return driver.init == nullptr ? next(arguments...) : handler(driver, next, arguments...);
  }
  static CUresult fetched(Arguments... arguments) {
    return call(resolve_target(targets.fetched, "", nullptr), arguments...);
  }
  static CUresult linked(const char* name, const void* caller, Arguments... arguments) {
    return call(resolve_target(targets.linked, name, caller), arguments...);
  }
  static constexpr Hook row(const char* name, int since = 0, bool opens_context = false) {
    return {name, since, opens_context, &targets, [] { return reinterpret_cast<void*>(fetched); }};
  }
};

const Hook* hook_for_request(string_view name, int version);

template <typename... Status>
CUresult get_proc_address(const Driver& /*driver*/,
                          CUresult (*next)(const char*, void**, int, cuuint64_t, Status...), const char* name,
                          void** function, int version, cuuint64_t flags, Status... status) {
  const CUresult result = next(name, function, version, flags, status...);
  if (result != CUDA_SUCCESS || name == nullptr || function == nullptr || *function == nullptr) return result;
  const Hook* hook = hook_for_request(name, version);
  if (hook != nullptr && hook->name == "cuInit") device_advice::on_runtime_start();
  // An interposer between here and the driver has been handed a fetched hook already.
  if (hook != nullptr && is_in_driver(*function)) *function = substitute(*hook, *function);
  const bool is_per_thread = (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0;
  const Wrap wrap =
      version < kFirstUnknownVersion ? memory_hook_for_request(name, version, is_per_thread) : nullptr;
  if (wrap != nullptr && is_in_driver(*function)) *function = substitute(wrap, *function);
  return result;
}

using Init = Hooked<device_calls::init>;
using DeviceGet = Hooked<device_calls::device_get>;
using DeviceCount = Hooked<device_calls::device_count>;
using ProcAddress = Hooked<get_proc_address<>>;
using ProcAddressV2 = Hooked<get_proc_address<CUdriverProcAddressQueryResult*>>;
using RetainPrimary = Hooked<contexts::retain_primary>;
using CreateV2 = Hooked<contexts::Create<>::hook>;
using CreateV3 = Hooked<contexts::Create<CUexecAffinityParam*, int>::hook>;
using CreateV4 = Hooked<contexts::Create<CUctxCreateParams_st*>::hook>;

// These are only linked. A program that fetches them gets the wrappers of memory_hooks.cpp, which serve every
// version.
CUresult destroy(const Driver& /*driver*/, CUresult (*next)(CUcontext), CUcontext context) {
  return contexts::destroy(next, context);
}
template <bool resets>  // so that each has targets of its own
CUresult end_primary(const Driver& /*driver*/, CUresult (*next)(CUdevice), CUdevice device) {
  return contexts::end_primary(next, device);
}

// The versions of a function are listed newest first.
constexpr bool kOpensContext = true;
constexpr Hook kHooks[] = {
    Init::row("cuInit"),
    DeviceGet::row("cuDeviceGet"),
    DeviceCount::row("cuDeviceGetCount"),
    ProcAddressV2::row("cuGetProcAddress_v2", 12000),
    ProcAddress::row("cuGetProcAddress"),
    RetainPrimary::row("cuDevicePrimaryCtxRetain", 7000, kOpensContext),
    CreateV4::row("cuCtxCreate_v4", 12050, kOpensContext),
    CreateV3::row("cuCtxCreate_v3", 11040, kOpensContext),
    CreateV2::row("cuCtxCreate_v2", 3020, kOpensContext),
};

const Hook* hook_for_request(string_view name, int version) {
  // Primary contexts that are not hooked are still found at exit.
  for (const Hook& hook : kHooks) {
    string_view exported = hook.name;
    if (has_prefix(exported, name) && take_until(exported, '_') == name && version >= hook.since)
      return hook.opens_context && version >= kFirstUnknownVersion ? nullptr : &hook;
  }
  return nullptr;
}

}  // namespace

const Hook* hook_named(const char* name) {
  for (const Hook& hook : kHooks) {
    if (is_same_name(name, hook.name.data())) return &hook;
  }
  return nullptr;
}

bool is_in_driver(const void* address) { return has_prefix(library_name(address), "libcuda.so"); }

void* substitute(const Hook& hook, void* function) {
  // The latest wins: a program may find the toolkit's stub first, and then the real driver.
  if (hook.targets->fetched.exchange(function) != function) {
    const QuietLookups quiet;
    shared_driver.adopt(library_at(function));
  }
  return hook.fetched();
}

void* substitute(Wrap wrap, void* function) {
  const QuietLookups quiet;
  return wrap(function, library_at(function));
}

void notice_isolated_driver(void* handle) {
  const QuietLookups quiet;
  Lmid_t space = LM_ID_BASE;
  if (handle == RTLD_DEFAULT || dlinfo(handle, RTLD_DI_LMID, &space) != 0 || space == LM_ID_BASE) return;
  shared_driver.adopt(handle);
  mirror_environment_to(static_cast<char***>(loader::symbol(handle, "environ")));
}

}  // namespace gpushim

#pragma GCC visibility push(default)
extern "C" {

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned flags) {
  return gpushim::Init::linked(__func__, __builtin_return_address(0), flags);
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return gpushim::DeviceGet::linked(__func__, __builtin_return_address(0), device, ordinal);
}

CUresult cuDeviceGetCount(int* count) {
  return gpushim::DeviceCount::linked(__func__, __builtin_return_address(0), count);
}

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags) {
  return gpushim::ProcAddress::linked(__func__, __builtin_return_address(0), name, function, version, flags);
}

CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  return gpushim::ProcAddressV2::linked(__func__, __builtin_return_address(0), name, function, version, flags,
                                        status);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return gpushim::RetainPrimary::linked(__func__, __builtin_return_address(0), context, device);
}

CUresult cuCtxCreate_v2(CUcontext* context, unsigned flags, CUdevice device) {
  return gpushim::CreateV2::linked(__func__, __builtin_return_address(0), context, flags, device);
}

CUresult cuCtxCreate_v3(CUcontext* context, CUexecAffinityParam* affinities, int count, unsigned flags,
                        CUdevice device) {
  return gpushim::CreateV3::linked(__func__, __builtin_return_address(0), context, affinities, count, flags,
                                   device);
}

CUresult cuCtxCreate_v4(CUcontext* context, CUctxCreateParams_st* parameters, unsigned flags,
                        CUdevice device) {
  return gpushim::CreateV4::linked(__func__, __builtin_return_address(0), context, parameters, flags, device);
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  return gpushim::Hooked<gpushim::destroy>::linked(__func__, __builtin_return_address(0), context);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return gpushim::Hooked<gpushim::end_primary<false>>::linked(__func__, __builtin_return_address(0), device);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  return gpushim::Hooked<gpushim::end_primary<true>>::linked(__func__, __builtin_return_address(0), device);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
}
#pragma GCC visibility pop
