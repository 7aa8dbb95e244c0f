#include "interpose/amd/start.h"

#include <atomic>
#include <functional>

#include "base/catalogue.h"
#include "base/print.h"
#include "base/sys.h"
#include "bind/environ.h"
#include "interpose/host/device_advice.h"
#include "interpose/host/guards.h"
#include "interpose/host/real_dlsym.h"
#include "interpose/host/session.h"
#include "known/vendors/amd.h"

namespace gpushim::amd {
namespace {

// The GPUs to which gpushim narrows ROCr, in their order. Null if it does not.
std::atomic<const Span<Gpu>*> narrowed_to;
std::atomic<const Span<int>*> hips_devices;

// The list that this thread's HIP or OpenCL has read, between its call of hsa_init and its look at the
// agents.
struct ReadList {
  const char* text;  // the very characters that were in the environment
  bool is_known;     // so null stands for no list
  bool is_judged;    // the binding has taken it into account
};
thread_local ReadList read_list __attribute__((tls_model("initial-exec")));

string_view variable_read_by(const void* code) {
  const string_view library = library_name(code);
  if (has_prefix(library, kOpenClFile)) return kOpenClList;
  return has_prefix(library, kHipFile) ? hips_variable(current_environment()) : "";
}

template <typename Item, typename Project>
Gpus gpus_of(Arena& arena, Span<Item> items, Project project) {
  List<const Gpu*> gpus(arena);
  for (const Item& item : items) gpus.push(&std::invoke(project, item));
  return gpus;
}

// The kernel does the writing, because a program may have put a constant into its environment.
bool overwrite(const char* place, string_view text) {
  int ends[2] = {-1, -1};
  if (sys::call(SYS_pipe2, ends, O_CLOEXEC) != 0) return false;
  const sys::Fd reader(ends[0]);
  const sys::Fd writer(ends[1]);
  const string_view with_end(text.data(), text.size() + 1);
  return sys::write(writer.get(), with_end) > 0 &&
         sys::call(SYS_read, reader.get(), place, with_end.size()) == count_of(with_end);
}

// HIP keeps a pointer to its list, and parses it only once ROCr runs. The environment has gpushim's text by
// now, so the old one can be mended where no layout would do. A HIP that had made a copy would still find
// none but these GPUs.
bool fit_list(Arena& arena, string_view list, Gpus wanted) {
  if (std::ranges::equal(select_as_hip(arena, wanted, list).gpus, wanted)) return true;
  const Layout layout = lay_out_under(arena, wanted, list);
  if (!layout.gpus.empty()) return layout.surplus.empty() || overwrite(layout.surplus.data(), "");
  const string_view counted = arena.concat(count_up(arena, count_of(wanted)));
  return counted.size() <= list.size() && overwrite(list.data(), counted);
}

class StartingRocr final : public session::HookedDriver {
 public:
  StartingRocr(Status (*next)(), string_view variable)
      : next_(next), rocr_(reinterpret_cast<const void*>(next)), variable_(variable) {}

  const Vendor& vendor() const override { return kVendor; }
  bool is_running() const override { return rocr_.is_running(); }
  Status result() const { return result_; }

  void prepare(Arena& arena, const Binding& binding) override {
    if (!binding.assignment.is_assigned() || (is_running() && narrowed_to == nullptr)) return;
    const Gpus wanted = gpus_numbered(arena, binding.facts.context, binding.effects.visible);
    read_list.is_judged = true;
    is_refused_ = read_list.text != nullptr && !fit_list(arena, read_list.text, wanted);
    if (is_refused_)
      return print_diagnostic(
          diagnose(arena, msg::kListReadTooEarly, {variable_, read_list.text, binding.effects.visible}));
    const session::Lock lock;
    List<Gpu> gpus(session::lasting_arena());
    for (const Gpu* gpu : wanted) gpus.push(*gpu);
    narrowed_to = session::lasting_arena().keep([&] { return Span<Gpu>(gpus); });
  }

  DriverAnswer::State start() override {
    if (is_refused_) return DriverAnswer::none;
    const bool was_running = is_running();
    sys::Scratch arena;
    const Span<Gpu>* own = narrowed_to;
    result_ =
        own == nullptr || was_running ? next_() : start_on(arena, gpus_of(arena, *own, std::identity()));
    if (result_ != kSuccess) return DriverAnswer::none;
    if (!was_running || running_agents().empty()) number_agents(arena);
    return DriverAnswer::running;
  }

  std::optional<Span<ShownDevice>> list_devices(Arena& arena) const override {
    if (!is_running()) return {};
    List<ShownDevice> devices(arena);
    for (const GpuAgent& agent : running_agents()) {
      if (agent.device < 0) continue;
      devices.resize(std::max<size_t>(devices.size(), agent.device + 1));
      if (arena.exhausted()) return {};
      devices[agent.device] = {agent.gpu.uuid, agent.gpu.bus_id};
    }
    return devices;
  }

 private:
  Status start_on(Arena& arena, Gpus gpus) const {
    const Change lent{kRocrList, spell_for_rocr(arena, gpus)};
    const Value before = current_environment().find(kRocrList);
    const Change restored{kRocrList, before ? Value(arena.concat(*before)) : Value()};
    if (restored.value == lent.value) return next_();
    if (!write_environment(arena, {&lent, 1}, false)) return kOutOfResources;
    const Status status = next_();
    write_environment(arena, {&restored, 1}, false);
    return status;
  }

  // HIP cannot be asked while it is starting, so where its list decides, that is applied here.
  void number_agents(Arena& arena) const {
    const List<GpuAgent> agents = rocr_.list_gpus(arena).value_or(List<GpuAgent>(arena));
    Gpus shown = gpus_of<GpuAgent>(arena, agents, &GpuAgent::gpu);
    if (narrowed_to == nullptr && read_list.text != nullptr)
      shown = select_as_hip(arena, shown, read_list.text).gpus;
    for (int device = 0; device < count_of(shown); ++device)
      agents[shown[device]->driver_ordinal].device = device;
    remember_agents(agents);
  }

  Status (*next_)();
  Rocr rocr_;
  string_view variable_;
  bool is_refused_ = false;
  Status result_ = kOutOfResources;
};

// The running GPUs as a reader of this list is to be shown them. A program may still choose among its own
// GPUs if another of its libraries has started ROCr.
Gpus arrange(Arena& arena, Gpus running, const ReadList& list) {
  const Span<Gpu>* own = narrowed_to;
  if (own == nullptr || own->size() != running.size()) return running;
  List<const Gpu*> chosen(arena);
  if (!list.is_judged) {
    const Gpus named = gpus_of(arena, *own, std::identity());
    for (string_view rest = renumber_within(arena, named, list.text); !rest.empty();) {
      const auto gpu = std::ranges::find(*own, parse_int(take_until(rest, ',')), &Gpu::driver_ordinal);
      if (gpu == own->end()) break;
      if (!contains(chosen, running[gpu - own->begin()])) chosen.push(running[gpu - own->begin()]);
    }
  }
  const Gpus laid_out = lay_out_under(arena, chosen.empty() ? running : Gpus(chosen), list.text).gpus;
  return laid_out.empty() ? running : laid_out;
}

void remember_hips_devices(Gpus picked) {
  const session::Lock lock;
  List<int> devices(session::lasting_arena());
  for (const Gpu* gpu : picked) devices.push(running_agents()[gpu->driver_ordinal].device);
  hips_devices = session::lasting_arena().keep([&] { return Span<int>(devices); });
}

struct Visit {
  AgentVisitor visit;
  void* data;
};

Status visit_unless_gpu(Agent agent, void* data) {
  const Visit& caller = *static_cast<Visit*>(data);
  const bool is_gpu = std::ranges::count(running_agents(), agent, &GpuAgent::agent) > 0;
  return is_gpu ? kSuccess : caller.visit(agent, caller.data);
}

}  // namespace

Status init(Status (*next)(), const void* caller) {
  // ROCr's tools may call hsa_init again from inside this call.
  if (session::Reentry()) return next();
  const string_view variable = variable_read_by(caller);
  const Value list = variable.empty() ? Value() : current_environment().find(variable);
  read_list = {list ? list->data() : nullptr, !variable.empty(), false};
  StartingRocr rocr(next, variable);
  if (is_failure(session::bind_and_start(rocr))) return kOutOfResources;
  if (!variable.empty()) device_advice::on_runtime_start();
  device_advice::watch_exit();
  return rocr.result();
}

Status iterate_agents(Status (*next)(AgentVisitor, void*), AgentVisitor visit, void* data) {
  const string_view variable = variable_read_by(reinterpret_cast<const void*>(visit));
  if (variable.empty()) return next(visit, data);
  sys::Scratch arena;
  ReadList list = std::exchange(read_list, {});
  // Another interposer may have hidden who called hsa_init.
  if (const Value now = current_environment().find(variable); !list.is_known && now) list.text = now->data();
  const Span<GpuAgent> agents = running_agents();
  Gpus shown = gpus_of(arena, agents, &GpuAgent::gpu);
  if (list.text != nullptr) shown = arrange(arena, shown, list);
  if (variable != kOpenClList)
    remember_hips_devices(list.text != nullptr ? select_as_hip(arena, shown, list.text).gpus : shown);

  Visit caller{visit, data};
  Status status = next(visit_unless_gpu, &caller);
  for (size_t i = 0; i < shown.size() && status == kSuccess; ++i)
    status = visit(agents[shown[i]->driver_ordinal].agent, data);
  return status;
}

int device_of_hips(int number) {
  const Span<int>* devices = hips_devices;
  return devices != nullptr && number >= 0 && number < count_of(*devices) ? (*devices)[number] : -1;
}

}  // namespace gpushim::amd
