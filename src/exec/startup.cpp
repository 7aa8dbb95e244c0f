#include "exec/startup.h"

#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <cstring>

#include "base/catalogue.h"
#include "base/print.h"
#include "base/sys.h"
#include "bind/apply.h"
#include "bind/environ.h"
#include "bind/mps_client.h"
#include "exec/exit_codes.h"
#include "exec/job_servers.h"
#include "exec/outer_job.h"
#include "exec/preload.h"
#include "exec/program_vendor.h"
#include "exec/stop_signals.h"
#include "known/launchers/table.h"
#include "node/observe.h"
#include "node/vendor_readers.h"

namespace gpushim::cli {
namespace {

constexpr Message kNotFound{"not-found", "'{}' was not found", "{}"};
constexpr Message kCannotRun{"cannot-run", "cannot run '{}': {}", "'gpushim doctor PROGRAM' says more"};

int report(const Diagnostic& error, int status = kExitOwnError) {
  print_diagnostic(error);
  return status;
}

int cannot_run(Arena& arena, const char* command, int error) {
  if (error != ENOENT)
    return report(diagnose(arena, kCannotRun, {command, std::strerror(error)}), kExitCannotRun);
  const bool exists = access(find_program(command).c_str(), F_OK) == 0;
  if (exists)
    return report(diagnose(arena, kCannotRun, {command, "its interpreter is missing"}), kExitNotFound);
  const string_view remedy = command[0] == '-'        ? "put gpushim's flags before the --"
                             : has_part(command, "=") ? "set variables in front of gpushim"
                                                      : "check its name and PATH";
  return report(diagnose(arena, kNotFound, {command, remedy}), kExitNotFound);
}

// This process, which is about to become the command.
class CommandProcess final : public Process {
 public:
  explicit CommandProcess(const Context& context) : context_(context) {}

  Context observe(Arena& /*arena*/) override { return context_; }
  void begin_change(const Facts& facts) override {
    if (!wants_lease(facts)) return;
    sys::Scratch arena;
    if (facts.settings.logs(LogLevel::warn) && !std::exchange(has_looked_for_server_, true) &&
        hands_job_to_server(arena, context_))
      print_diagnostic(diagnose(arena, msg::kJobGoesToServer, {context_.program.name}));
    catch_stop_signals();
  }
  void end_change(const Facts& facts) override {
    if (wants_lease(facts)) obey_stop_signals();
  }
  // What needs the driver is done again from the start, by a program that can ask it.
  bool apply(Arena& arena, const Binding& binding) override {
    return binding.assignment.outcome == Outcome::needs_driver ||
           gpushim::apply(arena, binding.facts, binding.effects);
  }

 private:
  const Context& context_;
  bool has_looked_for_server_ = false;
};

}  // namespace

int Startup::check() {
  program_ = find_program(command_[0]);
  if (access(program_.c_str(), X_OK) != 0) return cannot_run(arena_, command_[0], errno);
  target_ = inspect_target(program_);
  if (target_.error != 0) return cannot_run(arena_, command_[0], target_.error);
  const Result<Span<Change>> preload = changes_to_preload(arena_, target_);
  if (!preload) return report(preload.error());
  preload_ = *preload;
  return 0;
}

std::optional<int> Startup::run_loop(const Context& context, const Supervision& supervision) {
  CommandProcess command(context);
  OwnLeases leases(node_, supervision);
  binding_ = gpushim::bind(arena_, command, node_, leases);
  if (binding_ == nullptr) return report(diagnose(arena_, msg::kOutOfMemory));
  const Assignment& assignment = binding_->assignment;
  if (assignment.outcome == Outcome::needs_driver) return {};
  if (assignment.outcome == Outcome::no_gpus && binding_->facts.settings.policy() == Policy::lock)
    return report(assignment.error);
  return assignment.outcome == Outcome::refused ? report(assignment.error, exit_status_of(assignment)) : 0;
}

Context Startup::observe_command(Abilities abilities) const {
  Context context = observe(arena_, current_environment(), identify_program(command_),
                            target_.preloadable ? Stage::exec : Stage::init, abilities == Abilities::full);
  if (context.has_both_vendors) choose_vendor(arena_, context, vendor_of_command(arena_, context));
  context.sizes_job = sizes_job_;
  context.has_outer_job_ended = sizes_job_ && has_outer_job_ended(arena_);
  char resolved[PATH_MAX];
  if (context.program.is_launcher && realpath(program_.c_str(), resolved) != nullptr)
    context.executable = arena_.concat(base_name(resolved));
  return context;
}

int Startup::check_request() {
  const Context context = observe_command(Abilities::full);
  DryRun process(context);
  PreviewedLeases leases(node_);
  const Binding* binding = gpushim::bind(arena_, process, node_, leases);
  if (binding == nullptr) return report(diagnose(arena_, msg::kOutOfMemory));
  const Assignment& assignment = binding->assignment;
  const bool is_refused = assignment.outcome == Outcome::refused || assignment.outcome == Outcome::no_gpus;
  return is_refused && assignment.lease_result != LeaseResult::busy ? report(assignment.error) : 0;
}

std::optional<int> Startup::bind(Abilities abilities, const Supervision& supervision) {
  // The library will not check this program's GPU at cuInit, so the driver must be asked now.
  if (!target_.preloadable && abilities != Abilities::full) return {};
  const Context context = observe_command(abilities);
  if (context.has_outer_job_ended) close_outer_lease(arena_);
  if (abilities == Abilities::full) self_ = identify_self();
  if (const std::optional<int> status = run_loop(context, supervision); status != 0) return status;

  if (!target_.preloadable) MpsClient(arena_, *binding_).leave_to_program();
  if (arena_.exhausted() || !write_environment(arena_, preload_, false))
    return report(diagnose(arena_, msg::kOutOfMemory));
  const bool is_limited =
      binding_->facts.settings.memory() > 0 || !binding_->effects.saved.memory_limits.empty();
  if (!is_limited || target_.rejects_preload) return 0;
  const Result<Span<Change>> changes = changes_to_limit_memory(arena_);
  if (!changes) return report(changes.error());
  return write_environment(arena_, *changes, false) ? 0 : report(diagnose(arena_, msg::kOutOfMemory));
}

int Startup::become() const {
  if (binding_->facts.plan.action == Action::lease)
    mark_first_process(arena_, binding_->assignment.id, self_.pid == sys::pid() ? self_ : identify_self());
  execvp(program_.c_str(), command_);
  return cannot_run(arena_, command_[0], errno);
}

}  // namespace gpushim::cli
