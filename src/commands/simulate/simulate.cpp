// gpushim simulate
#include <fmt/format.h>
#include <sys/stat.h>

#include <cstdlib>
#include <cstring>

#include "base/print.h"
#include "commands/common/child.h"
#include "commands/common/commands.h"
#include "commands/common/output.h"
#include "exec/installation.h"
#include "model/environment.h"

namespace gpushim::cli {
namespace {

namespace fs = std::filesystem;

class NodeDirectory {
 public:
  explicit NodeDirectory(const std::string& keep) : temporary_(keep.empty()) {
    if (!temporary_) {
      path_ = fs::absolute(keep);
      if (fs::exists(path_) && !fs::is_empty(path_))
        throw Failure("--keep '" + keep + "' is not empty; name a new directory");
      return;
    }
    const char* parent = std::getenv("TMPDIR");
    std::string name =
        fs::absolute(parent != nullptr && *parent != '\0' ? parent : "/tmp") / "gpushim-sim.XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
      throw Failure(fmt::format("cannot create '{}': {}; set TMPDIR", name, std::strerror(errno)));
    }
    chmod(name.c_str(), 0755);
    path_ = name;
  }
  NodeDirectory(const NodeDirectory&) = delete;
  NodeDirectory& operator=(const NodeDirectory&) = delete;
  ~NodeDirectory() {
    std::error_code ignored;
    if (temporary_) fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }

 private:
  bool temporary_;
  fs::path path_;
};

}  // namespace

int run_simulate(const SimulateOptions& options) {
  if (options.command.empty() && options.keep.empty()) {
    throw Failure("simulate needs a command: gpushim simulate [--gpus N | --node NAME] -- COMMAND");
  }
  const sim::Blueprint blueprint = sim::draw_up(options.node);
  const NodeDirectory root(options.keep);
  sim::write_files(blueprint, root.path());

  std::string libraries(library_file("gpushim/sim"));
  if (const char* others = std::getenv("LD_LIBRARY_PATH"); others != nullptr && *others != '\0')
    (libraries += ':') += others;
  std::vector<std::pair<std::string, std::string>> variables = {
      {std::string(kSimulatedRootVariable), root.path()},
      {std::string(kSimulatedCpusVariable), blueprint.pretended_cpus},
      {"LD_LIBRARY_PATH", libraries}};
  if (!options.node.mps.empty()) variables.emplace_back("CUDA_MPS_PIPE_DIRECTORY", root.path() / "mps");
  const size_t gpus = blueprint.machine.cards.size();
  print_line(
      fmt::format("simulating a node with {} GPU{}; nothing runs on a real one", gpus, gpus == 1 ? "" : "s"));
  for (const auto& [name, value] : variables) {
    if (options.command.empty()) print(fmt::format("export {}={}\n", name, shell_quote(value)));
    setenv(name.c_str(), value.c_str(), 1);
  }
  return options.command.empty() ? 0 : run_and_wait(options.command);
}

}  // namespace gpushim::cli
