// gpushim cdi
#include <nlohmann/json.hpp>

#include "commands/common/commands.h"
#include "commands/common/output.h"
#include "commands/containers/injection.h"

namespace gpushim::cli {

namespace {

// JSON cannot hold other bytes, and a path with some of them replaced would name another file.
Json as_json(const std::string& text) {
  Json value = text;
  if (Json::parse(value.dump(-1, ' ', false, Json::error_handler_t::replace)) != value)
    throw Failure("'" + text +
                  "' is not UTF-8 text, which is all that a CDI specification can hold; rename it");
  return value;
}

}  // namespace

int run_cdi() {
  const Injection injection = plan_injection();
  Json mounts = Json::array();
  for (const Injection::Mount& mount : injection.mounts) {
    const Words options{mount.writable ? "rw" : "ro", "nosuid", "nodev", "bind"};
    mounts.push_back({{"hostPath", as_json(mount.source)},
                      {"containerPath", as_json(mount.target)},
                      {"options", options}});
  }
  Json variables = Json::array();
  for (const std::string& variable : injection.variables) variables.push_back(as_json(variable));
  variables.push_back(as_json("LD_PRELOAD=" + injection.library));
  const Json device = {{"name", "preload"}, {"containerEdits", {{"env", variables}, {"mounts", mounts}}}};
  print(Json{{"cdiVersion", "0.3.0"}, {"kind", "gpushim/shim"}, {"devices", Json::array({device})}}.dump(2) +
        '\n');
  return 0;
}

}  // namespace gpushim::cli
