// What `doctor` has learned, and its checks: one file for each group.
#pragma once

#include "commands/common/driver_report.h"
#include "commands/common/findings.h"

namespace gpushim::cli {

// What EGL or Vulkan makes of the GPUs that this process has. There is none for a driver that is not
// installed.
struct GraphicsReport {
  std::string api;
  bool has_answered;
  std::vector<std::string> found = {};
  std::vector<std::string> missing = {};
};

struct Examination {
  std::optional<DriverReport> driver;  // nothing if the child that asked hung or died
  int crash_signal = 0;
  int nvml_status = -1;
  std::string time_limit;
  Binding preview;
  Machine machine;  // whatever the policy needs of it
  const Monitor* monitor = nullptr;
  std::optional<Rank> rank;
  std::vector<GraphicsReport> graphics;

  const Context& context() const { return preview.facts.context; }
  const Environment& environment() const { return preview.facts.context.environment; }
  string_view root() const { return preview.facts.context.root(); }
  size_t visible_gpus() const { return driver ? driver->devices.size() : 0; }
};

void check_driver(const Examination& examination, Findings& findings);
void check_visibility(const Examination& examination, Findings& findings);
// For an error of cuInit whose cause the two checks above have not found.
void check_unexplained_failure(const Examination& examination, Findings& findings);
// In place of those three, on AMD's GPUs.
void check_amd(const Examination& examination, Findings& findings);
void check_capacity(const Examination& examination, Findings& findings);
void check_job(const Examination& examination, Findings& findings);
void check_setup(const Examination& examination, Findings& findings);
void check_site_file(const Examination& examination, Findings& findings);

std::vector<GraphicsReport> ask_graphics_drivers(const Examination& examination, int64_t time_limit);
void check_graphics(const Examination& examination, Findings& findings);

void check_slurm_plugin(const Examination& examination, Findings& findings);

// Facts that several groups need.
bool library_is_loaded();
// The engines' marker files are looked for under `root`. Checks of the GPUs pass a simulated node's root,
// because that node is in no container even if this machine is.
bool is_in_container(const Environment& environment, string_view root = {});

struct ProgramReport {
  std::string path;
  std::string executable;  // after #! lines
  std::string cuda;        // "shared-runtime", "static-runtime", "driver-api", "run-time" or "none"
  std::string through;     // the file that does so
  std::string runtime_version;
  std::optional<bool> preload_works;  // nothing for a file that cannot run at all
};
ProgramReport check_program(const std::string& name, const Examination& examination, Findings& findings);

}  // namespace gpushim::cli
