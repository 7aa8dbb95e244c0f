#include "commands/containers/injection.h"

#include <fmt/format.h>

#include <filesystem>

#include "commands/common/output.h"
#include "commands/common/self.h"
#include "exec/installation.h"

namespace gpushim::cli {

Injection plan_injection() {
  namespace fs = std::filesystem;
  const Context context = observe_self();
  const Settings settings = valid_settings(context);

  // The parts keep their places relative to each other, which is how they find one another.
  const fs::path inside = "/.gpushim";
  const fs::path command = program_file("gpushim").view();
  const fs::path library = library_file(kLibraryName).view();
  const fs::path libraries =
      (inside / "bin" / library.parent_path().lexically_relative(command.parent_path())).lexically_normal();

  Injection injection;
  injection.command = inside / "bin/gpushim";
  injection.library = libraries / library.filename();
  injection.rank_variable = settings.text(Setting::rank_var);
  injection.mounts = {{command, injection.command},
                      {library, injection.library},
                      {library.parent_path() / "gpushim", libraries / "gpushim"},
                      {std::string(settings.lock_dir()), inside / "leases", true}};
  if (settings.memory() > 0)
    injection.mounts.insert(injection.mounts.begin() + 2,
                            {library.parent_path() / kMemoryLibraryName, libraries / kMemoryLibraryName});
  for (const SettingSpec& spec : setting_specs()) {
    if (settings.set_by_user(spec.setting) && !spec.takes_path)
      injection.variables.push_back(fmt::format("{}={}", spec.variable, settings.text(spec.setting)));
  }
  injection.variables.push_back(
      fmt::format("{}={}", spec_of(Setting::lock_dir).variable, injection.mounts.back().target));
  if (const Value gpushim_command = context.environment.find(kCommandVariable))
    injection.variables.push_back(fmt::format("{}={}", kCommandVariable, *gpushim_command));
  // The site's defaults go in as their file, since as variables they would pass for the user's own choice.
  if (!context.site_file.text.empty() || settings.set_by_user(Setting::config)) {
    injection.mounts.push_back({std::string(context.site_file.path), inside / "gpushim.conf"});
    injection.variables.push_back(
        fmt::format("{}={}", spec_of(Setting::config).variable, injection.mounts.back().target));
  }

  if (is_simulated()) {
    injection.mounts.push_back({std::string(context.root()), inside / "node", true});
    injection.variables.push_back(
        fmt::format("{}={}", kSimulatedRootVariable, injection.mounts.back().target));
    injection.variables.push_back("LD_LIBRARY_PATH=" + (libraries / "gpushim/sim").string());
  }
  return injection;
}

std::vector<std::string> apptainer_prefixes(const std::string& engine) {
  if (base_name(engine) == "singularity") return {"APPTAINERENV_", "SINGULARITYENV_"};
  return {"APPTAINERENV_"};
}

}  // namespace gpushim::cli
