#include "commands/common/self.h"

#include "base/catalogue.h"
#include "base/sys.h"
#include "bind/directory_leases.h"
#include "decide/settings/read_settings.h"
#include "node/observe.h"

namespace gpushim::cli {

Arena& arena() {
  // With no blocks, a sanitizer sees the bounds of each value.
  static Arena memory([](size_t size) { return ::operator new(size); }, 0);
  return memory;
}

void fail(const Diagnostic& error) { throw Failure(error.line(arena()), kExitOwnError); }

Context observe_self(const Environment& environment, bool may_ask_driver) {
  return observe(arena(), environment, {}, Stage::init, may_ask_driver);
}

Context observe_for_report(bool may_ask_driver) {
  Context context = observe_self(current_environment(), may_ask_driver);
  context.reports_identity = true;
  return context;
}

Settings valid_settings(const Context& context) {
  const Settings settings = read_settings(arena(), context);
  if (settings.error) fail(settings.error);
  return settings;
}

Binding work_out(const Context& context, NodeReader& node, Leases& leases) {
  DryRun process(context);
  const Binding* binding = bind(arena(), process, node, leases);
  if (binding == nullptr) fail(diagnose(arena(), msg::kOutOfMemory));
  return *binding;
}

Binding dry_run(const Context& context, NodeReader& node) {
  PreviewedLeases leases(node);
  return work_out(context, node, leases);
}

Binding dry_run(const Context& context) {
  NodeReader node(arena());
  return dry_run(context, node);
}

std::optional<Rank> own_rank() {
  const Context context = observe_self();
  return own_rank(arena(), context, read_settings(arena(), context));
}

std::string process_label(const std::optional<Rank>& rank) {
  const std::string host = printable(sys::host_name());
  return rank ? host + " rank " + std::to_string(rank->number) : host;
}

}  // namespace gpushim::cli
