// gpushim describe: the tables of settings, launchers and commands, for packaging/generate.py.
#include <nlohmann/json.hpp>
#include <set>

#include "commands/common/commands.h"
#include "commands/common/output.h"
#include "known/launchers/table.h"
#include "model/launcher.h"
#include "model/settings.h"

namespace gpushim::cli {

namespace {

std::string words_of(const SettingSpec& spec) {
  std::string words;
  for (const Keyword& keyword : spec.keywords) (words += words.empty() ? "" : " ") += keyword.word;
  return words;
}

// Every variable that some launcher's row reads.
std::set<string_view> launcher_variables() {
  std::set<string_view> names;
  for (const Launcher& launcher : launchers()) {
    names.insert({launcher.rank_variable, launcher.size_variable, launcher.marker_variable});
    for (string_view rest = launcher.other_variables; !rest.empty();) names.insert(take_until(rest, ' '));
  }
  names.erase("");
  return names;
}

}  // namespace

int run_describe(const std::vector<CommandHelp>& commands) {
  Json all;
  for (const SettingSpec& spec : setting_specs()) {
    all["settings"].push_back({{"variable", spec.variable},
                               {"flag", spec.flag},
                               {"words", words_of(spec)},
                               {"accepts", spec.accepts},
                               {"help", spec.help}});
  }
  for (const Launcher& launcher : launchers()) {
    all["launchers"].push_back({{"name", launcher.name},
                                {"rank", launcher.rank_variable},
                                {"size", launcher.size_variable},
                                {"programs", launcher.programs}});
  }
  all["variables"] = launcher_variables();
  for (const CommandHelp& command : commands) {
    Json options = Json::array();
    for (const CommandHelp::Option& option : command.options) {
      options.push_back({{"name", option.name},
                         {"value", option.value},
                         {"help", option.help},
                         {"is_setting", option.is_setting}});
    }
    all["commands"].push_back({{"name", command.name},
                               {"summary", command.summary},
                               {"usage", command.usage},
                               {"options", options}});
  }
  print_json(all);
  return 0;
}

}  // namespace gpushim::cli
