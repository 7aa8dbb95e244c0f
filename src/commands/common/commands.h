// The commands other than exec, one file each. They return an exit status, or throw Failure.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/blueprint.h"

namespace gpushim::cli {

using Words = std::vector<std::string>;

int run_probe(bool json);

struct StatusOptions {
  std::optional<std::string> watch;  // the interval at which to repeat; an empty one is the default
  bool mine = false;
  bool unfolded = false;
  bool prometheus = false;
};
int run_status(const StatusOptions& options, bool json);

struct AcquireOptions {
  std::optional<int> pid;
  std::optional<std::string> duration;
  std::optional<std::string> extend;
};
int run_acquire(const AcquireOptions& options, bool json);

struct ReleaseOptions {
  std::optional<std::string> devices;
  std::optional<int> pid;
  bool dead = false;
};
int run_release(const ReleaseOptions& options);

struct CancelOptions {
  Words jobs;
  bool all = false;
  bool running = false;
};
int run_cancel(const CancelOptions& options);

struct JobsOptions {
  Words jobs;
  bool failed = false;
  std::optional<std::string>
      prune;  // the least age of the records to remove, or the first of `jobs`, or empty
};
int run_jobs(const JobsOptions& options, bool json);

struct LogsOptions {
  std::string job;
  bool follows = false;
  std::optional<int> last_lines;
};
int run_logs(const LogsOptions& options);
int run_wait(const Words& words);

struct RerunOptions {
  Words jobs;
  bool failed = false;
  bool lost = false;
};
int run_rerun(const RerunOptions& options);

// The library starts this for --mps. Its directory and its GPUs are in MPS's own variables.
int run_mps_keeper();

int run_gpu_lock(const Words& words);

int run_explain(bool json);
int run_explain_node(int ranks, bool json);

struct DoctorOptions {
  std::optional<std::string> program;
  std::string timeout = "30s";
};
int run_doctor(const DoctorOptions& options, bool json);

struct ContainerOptions {
  std::string engine;
  std::string image;
  Words engine_options;
  Words arguments;
  bool run = false;
};
int run_container(const ContainerOptions& options);
int run_hand_in(const Words& command);
int run_cdi();

struct CommandHelp {
  struct Option {
    std::string name;
    std::string spellings;  // the short one too
    std::string value;
    std::string help;
    bool is_setting;
    std::string accepts;   // of a setting
    std::string variable;  // of a setting
  };
  std::string name;
  std::string summary;
  std::string usage;
  std::string example;
  std::string common_flags;
  std::string footer;
  std::vector<Option> options;
};
int run_describe(const std::vector<CommandHelp>& commands);

struct SimulateOptions {
  sim::Description node;
  std::string keep;
  Words command;
};
int run_simulate(const SimulateOptions& options);

std::string format_overview(const std::vector<CommandHelp>& commands);
// Unless `in_full`, it has only the command's common flags, and fits a screen.
std::string format_help(const CommandHelp& command, bool in_full);

}  // namespace gpushim::cli
