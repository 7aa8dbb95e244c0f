#include "interpose/amd/hook.h"

#include <dlfcn.h>

#include <atomic>

#include "base/catalogue.h"
#include "base/loader.h"
#include "base/print.h"
#include "base/sys.h"
#include "bind/environ.h"
#include "interpose/host/definitions.h"
#include "interpose/host/real_dlsym.h"
#include "interpose/host/session.h"
#include "known/vendors/amd.h"
#include "node/amd/discovery.h"

namespace gpushim::amd {
namespace {

// The little that gpushim needs of the HSA interface, so that it builds without ROCm.
using Status = int;
using Agent = uint64_t;
using Init = Status (*)();
constexpr Status kSuccess = 0;
constexpr Status kOutOfResources = 0x1008;  // which ROCr also gives where it finds no GPU
constexpr uint32_t kGpuDevice = 1;
enum AgentInfo { device_type = 17, location_id = 0xa006, domain = 0xa00f, uuid = 0xa011, kernel_id = 0xa112 };

constexpr const char* kRocrLibrary = "libhsa-runtime64.so.1";

std::atomic<void*> fetched_target;

// The list that the caller has read by now, and will apply to what ROCr shows.
string_view variable_read_by(const void* caller) {
  const string_view library = library_name(caller);
  if (has_prefix(library, "libamdocl")) return kOpenClList;
  return has_prefix(library, "libamdhip") ? hips_variable(current_environment()) : "";
}

class Rocr final : public session::HookedDriver {
 public:
  Rocr(Arena& arena, Init next, const void* caller) : next_(next), variable_(variable_read_by(caller)) {
    if (const Value list = variable_.empty() ? Value() : current_environment().find(variable_))
      callers_list_ = arena.concat(*list);
    // Another interposer may stand between here and ROCr.
    const auto* target = reinterpret_cast<const void*>(next);
    void* library = has_prefix(library_name(target), "libhsa-runtime")
                        ? library_at(target)
                        : dlopen(kRocrLibrary, RTLD_LAZY | RTLD_NOLOAD);
    is_complete_ = library != nullptr && loader::resolve(library, "hsa_system_get_info", system_info_) &&
                   loader::resolve(library, "hsa_iterate_agents", for_each_agent_) &&
                   loader::resolve(library, "hsa_agent_get_info", agent_info_);
  }

  const Vendor& vendor() const override { return kVendor; }
  Status result() const { return result_; }

  bool is_running() const override {
    uint16_t major_version = 0;
    return is_complete_ && system_info_(0, &major_version) == kSuccess;
  }

  void prepare(Arena& arena, const Binding& binding) override {
    if (!binding.assignment.is_assigned() || !callers_list_) return;
    const Context& context = binding.facts.context;
    const Gpus wanted = gpus_numbered(arena, context, binding.effects.visible);
    const Gpus fitted =
        fit_under(arena, in_kernels_order(arena, context.listed_gpus), wanted, *callers_list_);
    const size_t shown = select_as_hip(arena, fitted, *callers_list_).gpus.size();
    is_refused_ = fitted.empty();
    if (is_refused_ || (shown > wanted.size() && binding.facts.settings.logs(LogLevel::warn)))
      print_diagnostic(
          diagnose(arena, msg::kListReadTooEarly,
                   {variable_, *callers_list_, is_refused_ ? "it cannot be given" : "it sees others after",
                    binding.effects.visible}));
    surplus_ = shown - std::min(shown, wanted.size());
    const Value before = current_environment().find(kRocrList);
    lent_ = {kRocrList, spell_for_rocr(arena, fitted)};
    before_ = {kRocrList, before ? Value(arena.concat(*before)) : Value()};
  }

  DriverAnswer::State start() override {
    if (is_refused_) return DriverAnswer::none;
    sys::Scratch arena;
    if (lent_.value) write_environment(arena, {&lent_, 1}, false);
    result_ = next_();
    if (lent_.value) write_environment(arena, {&before_, 1}, false);
    return result_ == kSuccess ? DriverAnswer::running : DriverAnswer::none;
  }

  // HIP cannot be asked while it is starting, so its list is applied to ROCr's answer here.
  std::optional<Span<ShownDevice>> list_devices(Arena& arena) const override {
    Survey survey{this, List<Gpu>(arena)};
    if (!is_complete_ || for_each_agent_(add_agent, &survey) != kSuccess) return {};
    Gpus shown = in_kernels_order(arena, survey.gpus);
    if (callers_list_) shown = select_as_hip(arena, shown, *callers_list_).gpus;
    List<ShownDevice> devices(arena);
    for (const Gpu* gpu : shown.first(shown.size() - std::min(surplus_, shown.size())))
      devices.push({gpu->uuid, gpu->bus_id});
    return devices;
  }

 private:
  struct Survey {
    const Rocr* rocr;
    List<Gpu> gpus;
  };

  static Status add_agent(Agent agent, void* data) {
    Survey& survey = *static_cast<Survey*>(data);
    Status status = kSuccess;
    const auto ask = [&](AgentInfo what, void* answer) {
      status |= survey.rocr->agent_info_(agent, what, answer);
    };
    uint32_t type = 0;
    ask(AgentInfo::device_type, &type);
    if (type != kGpuDevice) return status;
    uint32_t pci_domain = 0;
    uint32_t location = 0;
    char id[24] = {};
    Gpu gpu;
    ask(AgentInfo::domain, &pci_domain);
    ask(AgentInfo::location_id, &location);
    ask(AgentInfo::kernel_id, &gpu.kernel_id);
    ask(AgentInfo::uuid, id);
    gpu.driver_ordinal = count_of(survey.gpus);
    gpu.unique_id = parse_number(skip(id, 4), 16).value_or(0);
    gpu.uuid = uuid_at(pci_domain, location, gpu.kernel_id);
    gpu.bus_id = bus_id_at(pci_domain, location);
    survey.gpus.push(gpu);
    return status;
  }

  Init next_;
  Status (*system_info_)(int, void*) = nullptr;
  Status (*for_each_agent_)(Status (*)(Agent, void*), void*) = nullptr;
  Status (*agent_info_)(Agent, int, void*) = nullptr;
  bool is_complete_ = false;
  string_view variable_;
  Value callers_list_;
  Change lent_;  // ROCr's list, for as long as it takes to start
  Change before_;
  // How many other GPUs the caller will see after its own. prepare() has warned of them, so they are not
  // checked.
  size_t surplus_ = 0;
  bool is_refused_ = false;
  Status result_ = kOutOfResources;
};

Status init(void* target, const void* caller) {
  if (target == nullptr) return kOutOfResources;
  sys::Scratch arena;
  Rocr rocr = [&] {
    const QuietLookups quiet;
    return Rocr(arena, reinterpret_cast<Init>(target), caller);
  }();
  return is_failure(session::bind_and_start(rocr)) ? kOutOfResources : rocr.result();
}

Status init_fetched() { return init(fetched_target, __builtin_return_address(0)); }

void* find_linked_target(const void* caller) {
  const QuietLookups quiet;
  if (void* hidden = hidden_definition("hsa_init", caller)) return hidden;
  void* loaded = dlopen(kRocrLibrary, RTLD_LAZY | RTLD_NOLOAD);
  return loaded != nullptr ? loader::symbol(loaded, "hsa_init") : nullptr;
}

}  // namespace

bool is_hooked(const char* name) { return is_same_name(name, "hsa_init"); }

void* substitute(void* function) {
  if (!has_prefix(library_name(function), "libhsa-runtime")) return function;
  fetched_target = function;
  return reinterpret_cast<void*>(init_fetched);
}

}  // namespace gpushim::amd

extern "C" __attribute__((visibility("default"))) int hsa_init() {
  const void* caller = __builtin_return_address(0);
  return gpushim::amd::init(gpushim::amd::find_linked_target(caller), caller);
}
