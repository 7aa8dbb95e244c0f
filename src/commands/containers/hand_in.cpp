// gpushim hand-in ENGINE ARGUMENTS...: a step of the Apptainer line, and no command for users.
//
// Apptainer's --cleanenv drops every variable that has no APPTAINERENV_ twin. A printed line cannot hold the
// twins, because each rank that runs it has other values. So this step makes them, and becomes the engine.
#include <cstdlib>

#include "bind/environ.h"
#include "commands/common/child.h"
#include "commands/common/commands.h"
#include "commands/common/output.h"
#include "commands/containers/injection.h"
#include "commands/containers/job_variables.h"
#include "known/vendors/table.h"
#include "model/settings.h"
#include "model/vendor.h"

namespace gpushim::cli {

int run_hand_in(const Words& command) {
  if (command.empty()) throw Failure("hand-in is a step of the line that 'gpushim container' prints");
  const Words prefixes = apptainer_prefixes(command[0]);
  const string_view rank_var = spec_of(Setting::rank_var).variable;
  Words patterns = read_job_variables();
  patterns.insert(patterns.end(),
                  {std::string(kOwnPrefix) + '*', std::string(current_environment()[rank_var]),
                   std::string(current_environment()[prefixes[0] + std::string(rank_var)])});
  for (const Vendor* vendor : vendors()) {
    for (string_view rest = vendor->variables; !rest.empty();) patterns.emplace_back(take_until(rest, ' '));
  }
  for (const std::string& name : variables_matching(patterns)) {
    // The line, or the user, may have chosen another value for the inside.
    if (!variables_matching({"APPTAINERENV_" + name, "SINGULARITYENV_" + name}).empty()) continue;
    const std::string value(current_environment()[name]);
    for (const std::string& prefix : prefixes) setenv((prefix + name).c_str(), value.c_str(), 1);
  }
  become(command);
}

}  // namespace gpushim::cli
