// This process, as the commands see it.
#pragma once

#include <string>

#include "bind/environ.h"
#include "commands/common/output.h"
#include "decide/bind_loop.h"
#include "node/node_reader.h"

namespace gpushim::cli {

// Lasts as long as the command. A loop that may run for long makes an arena of its own.
Arena& arena();

// Ends the command with a diagnostic of the library's.
[[noreturn]] void fail(const Diagnostic& error);

// As at cuInit.
Context observe_self(const Environment& environment = current_environment(), bool may_ask_driver = true);
// For a report, which checks every card and presumes nothing.
Context observe_for_report(bool may_ask_driver = true);
// Throws Failure for a bad setting.
Settings valid_settings(const Context& context);

// The binding loop for a process with this context, which it does not change. Only `leases` can act.
Binding work_out(const Context& context, NodeReader& node, Leases& leases);
// What the library would do at cuInit, in such a process.
Binding dry_run(const Context& context, NodeReader& node);
Binding dry_run(const Context& context);

// The rank that the innermost launcher gave this process, whatever the policy makes of it.
std::optional<Rank> own_rank();
// "node7 rank 2"
std::string process_label(const std::optional<Rank>& rank);

}  // namespace gpushim::cli
