#include "interpose/host/session.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <link.h>
#include "base/catalogue.h"
#include "base/print.h"
#include "bind/apply.h"
#include "bind/directory_leases.h"
#include "bind/environ.h"
#include "bind/job_descriptor.h"
#include "bind/mps_client.h"
#include "bind/saved_descriptor.h"
#include "decide/settings/read_settings.h"
#include "interpose/host/device_advice.h"
#include "interpose/host/guards.h"
#include "interpose/host/late_list.h"
#include "interpose/host/memory_limit.h"
#include "interpose/host/python.h"
#include "interpose/host/rank_reports.h"
#include "interpose/host/real_dlsym.h"
#include "interpose/host/rendering.h"
#include "interpose/host/worker_reports.h"
#include "known/launchers/table.h"
#include "known/vendors/table.h"
#include "lease/queue/interruption.h"
#include "node/observe.h"
#include "node/system/process.h"

// Every Go program that can load a library exports this.
extern "C" __attribute__((weak, visibility("default"))) void
_cgo_topofstack();  // NOLINT(bugprone-reserved-identifier)

namespace gpushim::session {
namespace {

std::atomic<unsigned> bindings;  // counts the times that cuInit has changed the saved assignment
// The process that made the last of those, if it did so for graphics. Its forks can still use CUDA, and
// choose anew.
std::atomic<int> pid_bound_for_graphics;
std::atomic<Agreement> agreement{Agreement::unchecked};
Span<int> presented;  // set before `agreement` turns to filtered
std::atomic<bool> is_started_by_us;
const char* const* host_arguments = nullptr;
bool has_loaded = false;

// In a setuid program, the environment belongs to someone else.
bool is_privileged() { return getauxval(AT_SECURE) != 0; }

// Most processes have nothing to do with ranks, and this is all that they pay for.
bool concerns_gpushim(const Environment& environment, const Program& program) {
  const auto has_started_it = [&](const Launcher& launcher) {
    return environment.has(launcher.rank_variable) || launcher.has_worker(environment);
  };
  return program.is_launcher || environment.has(kAssignmentVariable) ||
         environment.has(spec_of(Setting::rank_var).variable) ||
         std::ranges::any_of(launchers(), has_started_it);
}

// This takes the loader's lock.
Span<string_view> loaded_libraries(Arena& arena) {
  List<string_view> names(arena);
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* list) {
        static_cast<List<string_view>*>(list)->push(base_name(library->dlpi_name));
        return 0;
      },
      &names);
  return names;
}

// At load, Go has yet to copy the list. It sees the new value then, unless there was none to replace.
void inform_children_of_go(Arena& arena, const Binding& binding) {
  const Facts& facts = binding.facts;
  if (&_cgo_topofstack == nullptr || !binding.assignment.is_assigned()) return;
  const bool at_load = facts.context.stage == Stage::load;
  if (at_load || facts.plan.action != Action::keep)
    pass_saved_by_descriptor(arena, binding.effects.saved_text,
                             at_load ? "" : facts.context.environment[facts.context.vendor->list_variable]);
}

// Whether another thread, or an interposer between here and the driver, has changed what gpushim wrote.
bool is_overwritten(Arena& arena, const Binding& binding) {
  Context context = binding.facts.context;
  context.environment = current_environment();
  const VisibleList now = context.vendor->list_in(arena, context);
  return now.text.value_or("") != binding.effects.visible || now.pci_order != binding.effects.saved.pci_order;
}

// Step 1. Nothing is opened or started, and the environment has no other reader yet.
class LoadingProcess final : public Process {
 public:
  explicit LoadingProcess(const Program& program) : program_(program) {}

  Context observe(Arena& arena) override {
    Context context = gpushim::observe(arena, with_job_variables(arena, current_environment()), program_,
                                       Stage::load, false);
    context.cannot_unset = &_cgo_topofstack != nullptr;
    add_libraries(context, loaded_libraries(arena));
    return context;
  }
  void begin_change(const Facts& /*facts*/) override { lock_.emplace(); }
  void end_change(const Facts& /*facts*/) override { lock_.reset(); }

  bool apply(Arena& arena, const Binding& binding) override {
    if (!gpushim::apply(arena, binding.facts, binding.effects)) return false;
    // A refusal is repeated, and printed, at cuInit.
    if (binding.assignment.is_assigned()) remember(arena, binding);
    inform_children_of_go(arena, binding);
    return true;
  }

 private:
  const Program& program_;
  std::optional<Lock> lock_;
};

// Step 2. Other threads may be changing the environment, or binding the process too.
class RunningProcess : public Process {
 public:
  // Without a driver, gpushim gets no turn afterwards to compare its GPUs, so it presumes nothing.
  explicit RunningProcess(const Vendor* vendor, HookedDriver* driver = nullptr, bool is_late = false)
      : vendor_(vendor), driver_(driver), is_late_(is_late) {}

  Context observe(Arena& arena) override {
    // These come first, so that a binding which the copy below misses is noticed.
    bindings_seen_ = bindings;
    interruptions_seen_ = lease::Interruption::count();
    Environment environment = copy_environment(arena);
    if (snapshot().saved.empty()) environment = with_job_variables(arena, environment);
    Context context = gpushim::observe(arena, environment, host_program(arena), Stage::init, true, vendor_);
    context.in_library = true;
    context.is_late = is_late_;
    add_libraries(context, loaded_libraries(arena));
    context.is_ambient &= vendor_ != nullptr;
    context.has_bound =
        bindings_seen_ != 0 && (pid_bound_for_graphics == 0 || pid_bound_for_graphics == context.pid);
    context.reports_identity = driver_ == nullptr;
    if (context.saved.empty()) context.saved = snapshot().saved;
    return context;
  }

  void begin_change(const Facts& /*facts*/) override { lock_.emplace(); }
  void end_change(const Facts& /*facts*/) override { lock_.reset(); }
  bool is_overtaken() const override { return bindings != bindings_seen_; }
  bool is_interrupted() const override { return lease::Interruption::count() != interruptions_seen_; }

  bool apply(Arena& arena, const Binding& binding) override {
    if (!gpushim::apply(arena, binding.facts, binding.effects)) return false;
    if (binding.assignment.is_assigned() && binding.effects.saved_text != snapshot().saved) {
      pid_bound_for_graphics = binding.facts.context.graphics_devices ? sys::pid() : 0;
      ++bindings;
    }
    remember(arena, binding);
    inform_children_of_go(arena, binding);
    return true;
  }

  DriverAnswer start_driver(Arena& arena, const Binding& binding) override {
    if (driver_ != nullptr) late_list::watch();
    if (!binding.effects.changes.empty()) python::update_environ();
    if (driver_ == nullptr) return {};
    if (!is_late_) is_started_by_us = true;
    MpsClient mps(arena, binding);
    driver_->prepare(arena, binding);
    const DriverAnswer::State state = driver_->start();
    is_running_ = state == DriverAnswer::running;
    mps.finish(is_running_);
    if (!is_running_) return {state};
    const std::optional<Span<ShownDevice>> devices = driver_->list_devices(arena);
    return devices ? DriverAnswer{state, *devices, is_overwritten(arena, binding)} : DriverAnswer();
  }

  bool has_running_driver() const { return is_running_; }

 private:
  const Vendor* vendor_;  // whose driver is starting; null for gpushim_bind
  HookedDriver* driver_;
  bool is_late_;
  bool is_running_ = false;
  unsigned bindings_seen_ = 0;
  unsigned interruptions_seen_ = 0;
  std::optional<Lock> lock_;
};

// Step 2 for EGL or Vulkan. A process that has no assignment is neither changed nor told anything.
class RenderingProcess final : public RunningProcess {
 public:
  explicit RenderingProcess(Span<Uuid> devices) : RunningProcess(&default_vendor()), devices_(devices) {}

  // A refusal counts only for a process that was to have particular GPUs.
  static bool is_concerned(const Binding& binding) {
    const Plan& plan = binding.facts.plan;
    return binding.assignment.is_assigned() ||
           (binding.assignment.outcome == Outcome::refused && (plan.saved || plan.rank));
  }

  Context observe(Arena& arena) override {
    Context context = RunningProcess::observe(arena);
    context.reports_identity = false;
    context.graphics_devices = devices_;
    return context;
  }
  bool apply(Arena& arena, const Binding& binding) override {
    return !is_concerned(binding) || RunningProcess::apply(arena, binding);
  }
  DriverAnswer start_driver(Arena& arena, const Binding& binding) override {
    return is_concerned(binding) ? RunningProcess::start_driver(arena, binding) : DriverAnswer();
  }

 private:
  Span<Uuid> devices_;
};

const Binding* bind_host(Arena& arena, Process& host) {
  NodeReader node(arena);
  OwnLeases leases(node);
  return bind(arena, host, node, leases);
}

void bind_at_load(const Program& program) {
  has_loaded = true;
  take_saved_from_descriptor();
  if (!concerns_gpushim(current_environment(), program) || bindings != 0) return;
  // The command reports on the environment that it was given, and binds by its own flags.
  if (!program.words.empty() && string_view(program.words[0]) == "gpushim") return;
  sys::Scratch arena;
  LoadingProcess host(program);
  bind_host(arena, host);
}

// A refusal has been printed already.
Outcome outcome_of(Arena& arena, const Binding* binding) {
  if (binding != nullptr) return binding->assignment.outcome;
  const Lock lock;
  remember_refusal(arena, Assignment::refusal(
                              {msg::kOutOfMemory.code, msg::kOutOfMemory.cause, msg::kOutOfMemory.remedy}));
  return Outcome::out_of_memory;
}

// Only the first thread's check counts, since the driver cannot change afterwards.
void settle(Arena& arena, const Binding& binding) {
  const DriverCheck& check = binding.check;
  const Lock lock;
  if (agreement != Agreement::unchecked) return;
  const Diagnostic error = check.agreement == Agreement::wrong
                               ? check.diagnostic
                               : rank_reports::check_against_leases(arena, binding, check);
  if (error) {
    remember_refusal(arena, Assignment::refusal(error));
    rendering::follow_running_driver({.is_narrowed = true});
  } else if (binding.assignment.is_assigned()) {
    rendering::follow_running_driver(graphics_gpus_of(binding, check));
    presented = List<int>(lasting_arena(), check.ordinals);
    if (check.diagnostic && binding.facts.settings.logs(LogLevel::warn)) print_diagnostic(check.diagnostic);
    remember_identity(arena, binding, check.assigned);
    rank_reports::begin(arena, binding, check, true);
    worker_reports::begin(binding, check);
    memory_limit::begin(binding, check);
    device_advice::begin(arena, binding);
  } else if (binding.facts.plan.action == Action::watch) {
    rank_reports::begin_watching(arena, binding, check);
  }
  agreement = error ? Agreement::wrong : check.agreement;
}

// Libraries try every vendor's driver. One whose GPUs the node lacks is none of gpushim's business, and a
// process is bound for one vendor only.
bool should_bind_for(const Vendor& vendor) {
  if (agreement != Agreement::unchecked && snapshot().vendor == &vendor) return true;
  sys::Scratch arena;
  Context context{.environment = copy_environment(arena)};
  choose_vendor(arena, context, &vendor);
  if (context.vendor != &vendor) return false;
  const Vendor* bound = agreement != Agreement::unchecked ? snapshot().vendor : nullptr;
  // Another thread may have bound the process meanwhile.
  if (bound == nullptr || bound == &vendor) return true;
  static std::atomic<bool> has_warned;
  if (!has_warned.exchange(true))
    print_diagnostic(diagnose(arena, msg::kSecondVendor, {vendor.name, bound->name, vendor.list_variable}));
  return false;
}

Outcome bind_and_check(HookedDriver& driver, bool is_late) {
  sys::Scratch arena;
  RunningProcess host(&driver.vendor(), &driver, is_late);
  const Binding* binding = bind_host(arena, host);
  const Outcome outcome = outcome_of(arena, binding);
  if (binding == nullptr || !host.has_running_driver()) return outcome;
  // A later round can refuse a process whose driver an earlier one has started. No retry can mend that.
  if (outcome == Outcome::refused) agreement = Agreement::wrong;
  settle(arena, *binding);
  return agreement == Agreement::wrong ? Outcome::refused : outcome;
}

// The caller holds the Lock.
GraphicsGpus accept_for_graphics(Arena& arena, const Binding& binding) {
  const Facts& facts = binding.facts;
  const std::optional<DriverCheck> expected =
      expect_of_driver(arena, facts, binding.assignment, binding.effects);
  if (!expected) {
    List<Uuid> unknown(arena);
    unknown.resize(binding.assignment.is_assigned() ? binding.assignment.positions.size() : 0);
    return {true, unknown, unknown, binding.effects.assigned};
  }
  const Diagnostic error =
      expected->agreement == Agreement::exact
          ? rank_reports::check_against_leases(arena, binding, *expected)
          : diagnose(arena, msg::kCannotIdentify,
                     {binding.effects.assigned, "rendering", facts.context.vendor->list_variable});
  if (error) {
    remember_refusal(arena, Assignment::refusal(error));
    return {.is_narrowed = true};
  }
  rank_reports::expect_rendering(arena, binding, *expected);
  return graphics_gpus_of(binding, *expected);
}

}  // namespace

Program host_program(Arena& arena) {
  if (host_arguments != nullptr) return identify_program(host_arguments);
  char buffer[256];
  return program_of(arena, sys::pid(), buffer);
}

void before_constructors() {
  static bool has_looked = false;
  // The C library sets the environment up in a constructor of its own, and ours may be the first after that.
  if (environ == nullptr || std::exchange(has_looked, true) || has_loaded || is_privileged()) return;
  if (!concerns_gpushim(current_environment(), {})) return;
  sys::Scratch arena;
  Context context{.environment = current_environment(), .vendor = &default_vendor()};
  context.site_file = load_site_file(arena, context);
  const Settings settings = read_settings(arena, context);
  if (!settings.binds_cpus() && settings.map() != Map::closest) return;
  constexpr size_t kLongestCommand = 64 << 10;
  auto* buffer = static_cast<char*>(arena.take(kLongestCommand));
  const Program program =
      buffer != nullptr ? program_of(arena, sys::pid(), {buffer, kLongestCommand}) : Program();
  if (!program.words.empty()) bind_at_load(program);
}

void at_load(const char* const* arguments) {
  host_arguments = arguments;
  if (!has_loaded && !is_privileged()) bind_at_load(identify_program(arguments));
}

void bind_now() {
  const Reentry reentry;
  const bool is_final = agreement != Agreement::unchecked && snapshot().outcome != Outcome::left_alone;
  if (reentry || is_final || is_privileged()) return;
  sys::Scratch arena;
  RunningProcess host(nullptr);
  // The driver may be running already, and must then be checked anew.
  if (!is_failure(outcome_of(arena, bind_host(arena, host)))) agreement = Agreement::unchecked;
}

bool bind_inside_driver() {
  const Reentry reentry;
  if (reentry || is_privileged() || !should_bind_for(default_vendor())) return true;
  if (agreement == Agreement::wrong) return false;
  const QuietLookups quiet;
  sys::Scratch arena;
  RunningProcess host(&default_vendor());
  const Binding* binding = bind_host(arena, host);
  if (is_failure(outcome_of(arena, binding))) return false;
  MpsClient(arena, *binding).leave_to_program();
  if (const auto expected = expect_of_driver(arena, binding->facts, binding->assignment, binding->effects)) {
    const Lock lock;
    if (const Diagnostic error = rank_reports::check_against_leases(arena, *binding, *expected)) {
      remember_refusal(arena, Assignment::refusal(error));
      return false;
    }
    rank_reports::begin(arena, *binding, *expected, false);
  }
  return true;
}

Outcome bind_and_start(HookedDriver& driver) {
  const Reentry reentry;
  if (!reentry && !is_privileged() && should_bind_for(driver.vendor())) {
    if (agreement == Agreement::wrong) return Outcome::refused;
    // Only a driver that no thread of ours has started can have been started early.
    if (agreement == Agreement::unchecked)
      return bind_and_check(driver, driver.is_running() && !is_started_by_us);
    late_list::check();
  }
  driver.start();
  return Outcome::left_alone;
}

const GraphicsGpus& bind_for_graphics(Span<Uuid> devices) {
  static constexpr GraphicsGpus kAll;
  static constexpr GraphicsGpus kNone{.is_narrowed = true};
  if (const GraphicsGpus* known = rendering::recall()) return *known;
  const Reentry reentry;
  if (reentry || is_privileged() || !should_bind_for(default_vendor())) return kAll;
  const QuietLookups quiet;
  sys::Scratch arena;
  RenderingProcess host(devices);
  NodeReader node(arena);
  OwnLeases leases(node);
  const Binding* binding = bind(arena, host, node, leases);
  if (outcome_of(arena, binding) == Outcome::out_of_memory) return kNone;
  const Lock lock;
  return rendering::remember(RenderingProcess::is_concerned(*binding)
                                 ? accept_for_graphics(arena, *binding)
                                 : graphics_gpus_of_unbound(arena, binding->facts, leases));
}

Agreement settle_agreement(HookedDriver& driver) {
  if (agreement != Agreement::unchecked) return agreement;
  const Reentry reentry;
  if (reentry || is_privileged() || !driver.is_running() || !should_bind_for(driver.vendor()))
    return Agreement::exact;
  return is_failure(bind_and_check(driver, true)) ? Agreement::wrong : agreement.load();
}

Span<int> presented_ordinals() { return presented; }

}  // namespace gpushim::session
