// lib/gpushim/commands: the command line of every command.
#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "base/print.h"
#include "commands/common/arguments.h"
#include "commands/common/background.h"
#include "commands/common/commands.h"
#include "commands/common/output.h"
#include "commands/common/self.h"
#include "commands/jobs/supervisor.h"
#include "exec/exec.h"
#include "exec/flags.h"
#include "exec/installation.h"
#include "exec/user_database.h"

namespace gpushim::cli {
namespace {

constexpr const char* kVersion = "gpushim " GPUSHIM_VERSION;

// With no list, all of them. CLI11 has them only for the help: split_arguments() takes them out of its way.
void add_settings(CLI::App& command, std::initializer_list<Setting> only = {}) {
  const auto wanted = [&](Setting setting) {
    return only.size() == 0 || std::count(only.begin(), only.end(), setting) > 0;
  };
  for (const SettingSpec& spec : setting_specs()) {
    if (!wanted(spec.setting)) continue;
    CLI::Option* option = command.add_option(std::string(spec.flag))->description(std::string(spec.help));
    option->option_text(spec.when_bare.empty() ? std::string(spec.placeholder)
                                               : "[" + std::string(spec.placeholder) + "]");
    option->group("Settings");
  }
  for (const Shorthand& shorthand : kShorthands) {
    if (!wanted(shorthand.setting)) continue;
    const std::string help =
        "Short for " + std::string(spec_of(shorthand.setting).flag) + " " + std::string(shorthand.value);
    command.add_flag(std::string(shorthand.flag), help)->group("Settings");
  }
}

struct Options {
  Words command;                   // after "--"
  Words* typed_command = nullptr;  // the field that add_command named
  bool json = false;
  int ranks = 0;
  StatusOptions status;
  CancelOptions cancel;
  JobsOptions jobs;
  LogsOptions logs;
  Words awaited;
  RerunOptions rerun;
  AcquireOptions acquire;
  ReleaseOptions release;
  DoctorOptions doctor;
  ContainerOptions container;
  SimulateOptions simulate;
};

void add_json(CLI::App& command, Options& options) { command.add_flag("--json", options.json, "Print JSON"); }

// The last operand: a command line, which `parse` keeps away from CLI11.
void add_command(CLI::App& command, Options& options, const char* name, Words& field, const char* help) {
  command.add_option(name, field, help)->option_text(" ");
  options.typed_command = &field;
}

// For a setting that has another default, or a narrower meaning, under this command.
void reword(CLI::App& command, const char* flag, const char* help) {
  command.get_option(flag)->description(help);
}

void define_exec(CLI::App& command, Options& options) {
  add_settings(command);
  command.add_option("COMMAND", options.command, "The program and its arguments, after --")->option_text(" ");
  command.footer(
      "Exits with 75 when no GPU is free, 125 for its own errors, and 126 and 127 as a shell does.");
}

void define_run(CLI::App& command, Options& options) {
  command.add_flag("--detach")->description("Queue the job, print its id and return; see 'gpushim jobs'");
  command.add_option("--time", "End the job this long after its start, with status 124")
      ->option_text("DURATION");
  command.add_option("--after", "With --detach, queue only once this job has succeeded; may be repeated")
      ->option_text("JOB");
  command.add_flag("--first")->description("Go before your own other waiters");
  define_exec(command, options);
  reword(command, "--gpus",
         "How many GPUs the job gets. By default, as many as the command line of torchrun, mpirun, vLLM or "
         "their like asks for, and else 1");
  reword(command, "--policy", "How the GPUs are chosen; lock by default, which leases them");
  reword(command, "--wait", "How long to queue; forever by default, and 0 fails at once");
}

// As typed: CLI11 would read an empty value as none given.
template <typename Value>
CLI::Option* add_optional(CLI::App& command, const char* name, std::optional<Value>& field, const char* text,
                          const char* help) {
  return command
      .add_option_function<Value>(
          name, [&field](const Value& value) { field = value; }, help)
      ->option_text(text);
}

void define_explain(CLI::App& command, Options& options) {
  command.add_option("--ranks", options.ranks, "Draw the whole node, with this many ranks on it")
      ->option_text("N")
      ->check(CLI::Range(1, 1024));
  add_json(command, options);
  add_settings(command);
}

void define_status(CLI::App& command, Options& options) {
  add_optional(command, "--watch", options.status.watch, "[DURATION]",
               "Repeat at this interval; every second by default")
      ->expected(0, 1);
  command.add_flag("--mine", options.status.mine, "Show only your own leases and waiters");
  command.add_flag("--all", options.status.unfolded, "List every waiter of a long queue");
  add_json(command, options);
  command.add_flag("--prometheus", options.status.prometheus, "Print metrics in Prometheus's text format")
      ->excludes("--json", "--watch", "--mine");
  add_settings(command, {Setting::lock_dir, Setting::config});
}

void define_acquire(CLI::App& command, Options& options) {
  auto* pid = add_optional(command, "--pid", options.acquire.pid, "PID",
                           "Hold until this process ends; the calling script by default");
  auto* duration = add_optional(command, "--for", options.acquire.duration, "DURATION",
                                "Reserve for this long, such as 8h or forever, past the login")
                       ->excludes(pid);
  add_optional(command, "--extend", options.acquire.extend, "GPUS",
               "Add the time of --for to your reservation of these GPUs")
      ->needs(duration);
  add_json(command, options);
  add_settings(command, {Setting::devices, Setting::gpus, Setting::share, Setting::min_free, Setting::wait,
                         Setting::lock_dir, Setting::log, Setting::name, Setting::config});
  reword(command, "--gpus", "How many GPUs; 1 by default");
  command.footer("Prints a value for CUDA_VISIBLE_DEVICES. Exits with 75 when no GPU is free.");
}

void define_release(CLI::App& command, Options& options) {
  auto* devices = add_optional(command, "ID", options.release.devices, " ",
                               "What acquire printed, a part of it, or an id that status shows");
  auto* pid = add_optional(command, "--pid", options.release.pid, "PID",
                           "End the lease that is held for this process");
  command
      .add_flag("--dead", options.release.dead,
                "Instead, remove the files of your leases and waiters that have ended; as root, everyone's")
      ->excludes(devices, pid);
  add_settings(command, {Setting::lock_dir, Setting::config});
}

void define_cancel(CLI::App& command, Options& options) {
  auto* jobs = command.add_option("JOB", options.cancel.jobs, "An id, or a --name, which may end in *")
                   ->option_text(" ");
  command.add_flag("--all", options.cancel.all, "Cancel all of yours")->excludes(jobs);
  command.add_flag("--running", options.cancel.running,
                   "Also end jobs that have started, with all their processes");
  add_settings(command, {Setting::lock_dir, Setting::config});
  command.footer("Exits with 1 when no job of yours has that id or name.");
}

void define_rerun(CLI::App& command, Options& options) {
  command.add_option("JOB", options.rerun.jobs, "Ids or names; a name may end in *")->option_text(" ");
  command.add_flag("--failed", options.rerun.failed, "Those that failed, timed out or were skipped");
  command.add_flag("--lost", options.rerun.lost, "Those that a crash, a shutdown or a logout ended");
  command.footer("Prints the new ids. Exits with 1 if a job could not be queued.");
}

void define_jobs(CLI::App& command, Options& options) {
  command.add_option("JOB", options.jobs.jobs, "Only these ids or names; a name may end in *")
      ->option_text(" ");
  command.add_flag("--failed", options.jobs.failed,
                   "Only those that failed or were lost, and have not been rerun");
  add_json(command, options);
  add_optional(command, "--prune", options.jobs.prune, "[DURATION]",
               "Instead, remove the records and output of jobs that ended at least this long ago")
      ->expected(0, 1)
      ->excludes("--json");
}

void define_logs(CLI::App& command, Options& options) {
  command.add_option("JOB", options.logs.job, "An id, or a --name, which stands for its latest job")
      ->option_text(" ")
      ->required();
  command.add_flag("-f,--follow", options.logs.follows, "Go on until the job has ended");
  add_optional(command, "-n,--lines", options.logs.last_lines, "N", "Begin with the last N lines")
      ->check(CLI::Range(0, INT_MAX));
}

void define_wait(CLI::App& command, Options& options) {
  command.add_option("JOB", options.awaited, "Ids or names; a name may end in *")
      ->option_text(" ")
      ->required();
  command.footer("Exits with the first status that is not 0.");
}

void define_doctor(CLI::App& command, Options& options) {
  add_optional(command, "PROGRAM", options.doctor.program, " ", "Also read this program, without running it");
  add_settings(command, {Setting::config});
  command
      .add_option("--timeout", options.doctor.timeout,
                  "How long the driver may take to answer; 30s by default")
      ->option_text("DURATION");
  add_json(command, options);
  command.footer("Exits with 1 when it finds a problem.");
}

void define_simulate(CLI::App& command, Options& options) {
  sim::Description& node = options.simulate.node;
  const auto list = [&](const char* flag, auto& values, const char* text, const char* help) {
    command.add_option(flag, values, help)->option_text(text)->delimiter(',')->allow_extra_args(false);
  };
  auto* gpus = command.add_option("--gpus", node.gpus, "How many GPUs; 4 by default")
                   ->option_text("N")
                   ->check(CLI::Range(1, 64));
  auto* numa = command.add_option("--numa", node.numa, "NUMA nodes that divide the GPUs and CPUs")
                   ->option_text("N")
                   ->check(CLI::Range(1, 16));
  command.add_option("--node", node.node, "A known node: dgx-a100, frontier, gh200, lassen or polaris")
      ->option_text("NAME")
      ->excludes(gpus, numa);
  list("--models", node.models, "LIST", "Each GPU's model: h100, a100, t4 or v100");
  list("--mig", node.mig, "GPU:N", "Divide a GPU into MIG instances; 0 is MIG mode with none");
  list("--used", node.used, "GPU:MIB", "Memory in use with no compute process, as by a desktop");
  list("--busy", node.busy, "GPU:MIB[:PID]", "A running compute process");
  list("--deny", node.deny, "GPU", "Leave out a GPU's device file, as a container does");
  list("--dead", node.dead, "GPU", "A card that failed to start, and that /proc still lists");
  list("--lost", node.lost, "GPU",
       "A card that has fallen off the bus, so that cuInit fails for every process");
  list("--excluded", node.excluded, "GPU", "A card that the kernel module was told to leave alone");
  list("--mps", node.mps, "LIST", "The GPUs that an MPS daemon serves");
  list("--cuda-order", node.cuda_order, "LIST", "CUDA's default order of cards of one model");
  list("--nics", node.nics, "GPU[:down]", "InfiniBand ports, from mlx5_0 on, each on this GPU's PCI switch");
  command.add_flag("--slingshot", node.slingshot, "A Slingshot NIC");
  command.add_flag("--jetson", node.jetson, "One GPU with no PCI address, that /proc does not list");
  command.add_flag("--no-capabilities", node.without_capabilities,
                   "/proc says nothing of MIG, as in a container");
  command.add_flag("--exclusive", node.exclusive, "Report exclusive compute mode");
  command.add_flag("--wsl", node.wsl, "No /proc/driver/nvidia, as on WSL2");
  command.add_flag("--cold", node.cold, "No UUIDs in /proc, as before a GPU's first use");
  command
      .add_option(
          "--fault", node.fault,
          "How cuInit goes wrong: fail, hang, stub, mismatch or an error's number. no-nvml fails NVML alone")
      ->option_text("FAULT")
      ->check(CLI::IsMember({"none", "fail", "hang", "stub", "mismatch", "no-nvml"}) | CLI::Range(1, 999));
  command.add_option("--cuda-version", node.cuda_version, "The driver's, such as 12040 for 12.4")
      ->option_text("N");
  command.add_option("--name", node.name, "Nodes of one name have the same UUIDs")->option_text("NAME");
  command
      .add_option("--keep", options.simulate.keep,
                  "Build the node here and leave it; with no command, print its variables")
      ->option_text("DIR");
  add_command(command, options, "COMMAND", options.simulate.command,
              "The program and its arguments, after --");
}

void define_container(CLI::App& command, Options& options) {
  ContainerOptions& container = options.container;
  command.add_option("ENGINE", container.engine, "podman, podman-hpc, docker, apptainer or singularity")
      ->option_text(" ")
      ->required();
  command.add_option("IMAGE", container.image, "The image, whose own entrypoint is kept")
      ->option_text(" ")
      ->required();
  add_command(command, options, "ARGUMENTS", container.arguments, "For the image, after --");
  command.add_flag("--run", container.run, "Run the line instead of printing it");
  command
      .add_option("--option", container.engine_options,
                  "One word for the engine, such as --option=--network=none")
      ->option_text("WORD")
      ->allow_extra_args(false);
  add_settings(command);
}

int print_library(Options& /*options*/) {
  print(std::string(library_file(kLibraryName)) + '\n');
  return 0;
}

struct Command {
  const char* name;
  const char* summary;
  const char* example;
  const char* common_flags;  // those that --help shows; empty for all
  void (*define)(CLI::App&, Options&);
  int (*run)(Options&);
};

// Of `run` and `exec`, only --help gets as far as this table.
constexpr Command kCommands[] = {
    {"run", "Wait for free GPUs, and run a job as if the machine had only those",
     "gpushim run --gpus 2 -- python train.py",
     "--detach --time --after --first --gpus --devices --share --memory --min-free --wait --name", define_run,
     [](Options&) { return kExitOwnError; }},
    {"exec", "Give each rank of a job its own GPU, among those that the job has",
     "gpushim exec -- mpirun -np 4 ./sim",
     "--rank-var --devices --gpus --map --view --cpu-bind --nic --mps -v", define_exec,
     [](Options&) { return kExitOwnError; }},
    {"explain", "Show which GPU this process would get, and why", "gpushim explain --ranks 4 --map closest",
     "--ranks --json --devices --gpus --map --view --cpu-bind --nic --config", define_explain,
     [](Options& o) { return o.ranks > 0 ? run_explain_node(o.ranks, o.json) : run_explain(o.json); }},
    {"status", "Show who leases, uses and waits for each GPU", "gpushim status --watch", "", define_status,
     [](Options& o) { return run_status(o.status, o.json); }},
    {"acquire", "Lease GPUs for a script, or reserve them", "gpushim acquire --gpus 2 --for 8h", "",
     define_acquire, [](Options& o) { return run_acquire(o.acquire, o.json); }},
    {"release", "End what acquire began", "gpushim release 0,1", "", define_release,
     [](Options& o) { return run_release(o.release); }},
    {"jobs", "List your detached jobs", "gpushim jobs --prune 30d", "", define_jobs,
     [](Options& o) { return run_jobs(o.jobs, o.json); }},
    {"logs", "Print a detached job's output", "gpushim logs -f train", "", define_logs,
     [](Options& o) { return run_logs(o.logs); }},
    {"wait", "Wait for detached jobs, and exit as they did", "gpushim wait 'sweep*' && ./plot", "",
     define_wait, [](Options& o) { return run_wait(o.awaited); }},
    {"rerun", "Queue detached jobs again that have ended", "gpushim rerun --failed 'sweep*'", "",
     define_rerun, [](Options& o) { return run_rerun(o.rerun); }},
    {"cancel", "Take your jobs out of the queue, or end them", "gpushim cancel --running train", "",
     define_cancel, [](Options& o) { return run_cancel(o.cancel); }},
    {"doctor", "Find out why a GPU is missing, shared or wrong", "gpushim doctor python", "", define_doctor,
     [](Options& o) { return run_doctor(o.doctor, o.json); }},
    {"probe", "Ask the GPU's driver what this process sees", "gpushim exec -- mpirun -np 4 gpushim probe", "",
     add_json, [](Options& o) { return run_probe(o.json); }},
    {"container", "Print, or run, the line that puts gpushim into a container",
     "gpushim container --run podman my-image -- ./sim",
     "--run --option --rank-var --devices --gpus --view --lock --wait", define_container,
     [](Options& o) { return run_container(o.container); }},
    {"cdi", "Print a CDI specification that puts gpushim into containers",
     "gpushim cdi | sudo tee /etc/cdi/gpushim.json", "--view --unranked --lock-dir --config",
     [](CLI::App& app, Options&) { add_settings(app); }, [](Options&) { return run_cdi(); }},
    {"library", "Print the path of the library, for LD_PRELOAD",
     "LD_PRELOAD=$(gpushim library) mpirun -np 4 ./sim", "", [](CLI::App&, Options&) {}, print_library},
    {"simulate", "Run a command on a simulated node", "gpushim simulate --gpus 8 -- bash",
     "--gpus --node --models --mig --busy --keep", define_simulate,
     [](Options& o) { return run_simulate(o.simulate); }},
};

CommandHelp::Option help_for(const CLI::Option& option) {
  CommandHelp::Option help{option.get_name(),
                           option.get_positional() ? option.get_name() : option.get_name(false, true),
                           std::string(trim(option.get_option_text())),
                           option.get_description(),
                           option.get_group() == "Settings",
                           "",
                           ""};
  for (const SettingSpec& spec : setting_specs()) {
    if (help.is_setting && spec.flag == help.name)
      std::tie(help.accepts, help.variable) = std::tie(spec.accepts, spec.variable);
  }
  return help;
}

std::string operand_in_usage(const CLI::Option& operand) {
  const std::string name = operand.get_name() + (operand.get_items_expected_max() > 1 ? "..." : "");
  if (operand.get_name() == "COMMAND") return "-- " + name;
  return operand.get_required() ? name
                                : '[' + (operand.get_name() == "ARGUMENTS" ? "-- " + name : name) + ']';
}

CommandHelp help_for(const Command& command) {
  CLI::App app;
  Options options;
  app.set_help_flag();
  command.define(app, options);
  CommandHelp help{command.name,         command.summary,  "", command.example,
                   command.common_flags, app.get_footer(), {}};
  std::string flags;
  std::string operands;
  for (const CLI::Option* option : app.get_options()) {
    help.options.push_back(help_for(*option));
    option->get_positional() ? operands += ' ' + operand_in_usage(*option) : flags = " [flags]";
  }
  help.usage = "gpushim " + help.name + flags + operands;
  return help;
}

std::vector<CommandHelp> collect_help() {
  std::vector<CommandHelp> all;
  for (const Command& command : kCommands) all.push_back(help_for(command));
  return all;
}

void parse(CLI::App& app, const Options& options, char** arguments) {
  const auto is_operand = [](const CLI::Option* option) {
    return option->get_positional() && option->get_required();
  };
  const auto kind_of = [&](const std::string& flag) {
    const CLI::Option* option = app.get_option_no_throw(flag);
    if (option != nullptr && option->get_group() == "Settings") return FlagKind::setting;
    if (option == nullptr || option->get_items_expected_max() == 0) return FlagKind::without_value;
    return option->get_items_expected_min() == 0 ? FlagKind::may_have_value : FlagKind::with_value;
  };
  const bool has_command = options.typed_command != nullptr;
  const SplitArguments split = split_arguments(
      arguments, has_command ? std::optional(app.get_options(is_operand).size()) : std::nullopt, kind_of);
  if (has_command) *options.typed_command = split.command;
  app.parse(Words(split.own.rbegin(), split.own.rend()));  // CLI11 takes its words from the back
}

int run_supervised(Startup& startup, const ExecFlags& flags) {
  return (flags.detaches ? run_detached : run_in_foreground)(startup, flags);
}

int run(int count, char** arguments) {
  use_full_user_database();
  const string_view name = count > 1 ? arguments[1] : "";
  if (name == "gpu-lock") return run_gpu_lock({arguments + 2, arguments + count});
  if (name == "hand-in") return run_hand_in({arguments + 2, arguments + count});
  if (name == "mps-keeper") return run_mps_keeper();
  if (name == "describe") return run_describe(collect_help());
  if (is_exec_command(name)) {
    const ExecEnd end = run_exec(arguments + 1, Abilities::full, run_supervised);
    if (end.is_final()) return end.status;
  }
  const Command* chosen = std::find_if(std::begin(kCommands), std::end(kCommands),
                                       [&](const Command& c) { return c.name == name; });
  const bool is_known = chosen != std::end(kCommands);
  if (!is_known && !name.empty() && name[0] != '-')
    throw Failure("there is no command '" + std::string(name) +
                  "'; start a program with 'gpushim run --' or 'gpushim exec --', or see 'gpushim --help'");

  Options options;
  CLI::App app("", is_known ? "gpushim " + std::string(name) : "gpushim");
  app.set_version_flag("--version", kVersion);
  app.set_help_all_flag("--help-all");
  if (is_known) chosen->define(app, options);
  const auto print_help = [&](bool in_full) {
    print(is_known ? format_help(help_for(*chosen), in_full) : format_overview(collect_help()));
    return 0;
  };
  try {
    is_known ? parse(app, options, arguments + 2) : app.parse(count, arguments);
  } catch (const CLI::CallForHelp&) {
    return print_help(false);
  } catch (const CLI::CallForAllHelp&) {
    return print_help(true);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ExtrasError&) {
    // CLI11's own message has the words backwards.
    const bool reports_on_self = name == "explain" || name == "doctor" || name == "probe";
    throw Failure(fmt::format(
        "'{}' was not expected; see '{} --help'{}", fmt::join(app.remaining(), " "), app.get_name(),
        reports_on_self ? ", and to ask about ranks, put the launcher in front of gpushim" : ""));
  } catch (const CLI::ParseError& error) {
    throw Failure(std::string(error.what()) + "; see '" + app.get_name() + " --help'");
  }
  if (is_known) return chosen->run(options);
  std::fputs(format_overview(collect_help()).c_str(), stderr);
  return kExitOwnError;
}

}  // namespace
}  // namespace gpushim::cli

int main(int count, char** arguments) {
  try {
    return gpushim::cli::run(count, gpushim::cli::copy_arguments(count, arguments));
  } catch (const gpushim::cli::Failure& failure) {
    gpushim::print_line(failure.what());
    return failure.status;
  } catch (const std::exception& error) {
    gpushim::print_line(error.what());
    return gpushim::cli::kExitOwnError;
  }
}
