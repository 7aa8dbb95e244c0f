// gpushim doctor
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/sys.h"
#include "commands/common/background.h"
#include "commands/common/commands.h"
#include "commands/common/self.h"
#include "commands/doctor/examination.h"
#include "known/vendors/amd.h"
#include "model/quantities.h"
#include "node/nvidia/nvml.h"

namespace gpushim::cli {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DriverDevice, name, uuid, bus_id)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DriverReport, load_error, library, cuda_version, init_result, init_error,
                                   devices)

namespace {

[[noreturn]] void answer_for_driver(int output) {
  // A child that hangs in the kernel must not hold the caller's pipes.
  silence({STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO});
  const Vendor& vendor = *observe_self().vendor;
  setenv("GPUSHIM_POLICY", "off", 1);    // or a preloaded library would take a lease
  unsetenv(kAssignmentVariable.data());  // or the policy would give a rank its pool back
  Nvml nvml(arena());
  if (&vendor != &amd::kVendor) nvml.open(observe_self().root());
  const std::vector<uint8_t> bytes =
      nlohmann::json::to_cbor({{"driver", ask_driver(vendor)}, {"nvml", nvml.status()}});
  _exit(write(output, bytes.data(), bytes.size()) < 0 ? 1 : 0);
}

// In a child, since a sick driver may hang or crash whoever asks.
void ask_driver_in_child(int64_t time_limit, Examination& examination) {
  int ends[2];
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw Failure("cannot start a process to ask the driver; raise 'ulimit -u' or 'ulimit -n'");
  if (child == 0) answer_for_driver(ends[1]);
  close(ends[1]);
  const sys::Fd input(ends[0]);
  const int64_t start = sys::now();
  std::string bytes;
  while (sys::wait_readable(input.get(), time_limit - (sys::now() - start)) != 0) {
    char buffer[4096];
    const ssize_t length = read(input.get(), buffer, sizeof buffer);
    if (length > 0) {
      bytes.append(buffer, length);
      continue;
    }
    int status = 0;
    waitpid(child, &status, 0);
    const auto answer = nlohmann::json::from_cbor(bytes, true, false);
    if (answer.is_discarded()) {
      examination.crash_signal = WIFSIGNALED(status) ? WTERMSIG(status) : -1;
    } else {
      examination.driver = answer["driver"].get<DriverReport>();
      examination.nvml_status = answer["nvml"];
    }
    return;
  }
  kill(child, SIGKILL);
}

std::string describe_program(const ProgramReport& program) {
  const std::string version = program.runtime_version.empty() ? "" : ' ' + program.runtime_version;
  const std::string route =
      program.cuda == "shared-runtime"   ? "reaches CUDA through the shared runtime" + version
      : program.cuda == "static-runtime" ? "reaches CUDA through the static runtime" + version
      : program.cuda == "driver-api"     ? "is linked against the driver API"
      : program.cuda == "run-time"
          ? "may load CUDA at run time" + (version.empty() ? "" : "; its packages have runtime" + version)
          : "shows no sign of CUDA";
  const bool through_other = !program.through.empty() && program.through != program.executable;
  return fmt::format("{}{} {}{}; the preload {}", program.path,
                     program.executable != program.path ? " (run by " + program.executable + ')' : "", route,
                     through_other ? " (" + program.through + ')' : "",
                     program.preload_works.value_or(false) ? "takes effect" : "is NOT enough");
}

std::string summarize(const Examination& e, const std::optional<ProgramReport>& program) {
  std::vector<std::vector<std::string>> rows;
  const auto add = [&](const char* title, const std::string& text) {
    rows.push_back({paint(Colour::bold, title), printable(text)});
  };
  const bool has_driver = e.driver && e.driver->load_error.empty();
  const string_view runtime = e.context().vendor->runtime;
  const std::string version =
      has_driver && e.driver->cuda_version > 0 ? ' ' + describe_cuda_version(e.driver->cuda_version) : "";
  add("Driver", has_driver ? fmt::format("{}{}, {}", runtime, version, e.driver->library)
                : e.driver ? "none"
                           : "no answer");
  if (has_driver || !e.machine.listed) {
    add("GPUs", fmt::format("{} shows {} here{}", runtime, e.visible_gpus(),
                            e.visible_gpus() > 0 ? ", first " + e.driver->devices[0].name : ""));
  } else {
    add("GPUs", fmt::format("the kernel lists {} here", e.machine.gpus.size()));
  }
  if (e.preview.assignment.is_assigned() && e.visible_gpus() > 0) {
    add("gpushim", fmt::format("would give this process GPU {}", e.preview.effects.assigned));
  }
  if (program && program->preload_works.has_value()) add("Program", describe_program(*program));
  return format_table(rows, "  ");
}

Json to_json(const Examination& e, const std::optional<ProgramReport>& program, const Findings& findings) {
  const DriverReport driver = e.driver.value_or(DriverReport());
  Json described;
  if (program) {
    described = {{"path", program->path},
                 {"executable", text_or_null(program->executable)},
                 {"cuda", text_or_null(program->cuda)},
                 {"through", text_or_null(program->through)},
                 {"runtime_version", text_or_null(program->runtime_version)},
                 {"preload_works", program->preload_works ? Json(*program->preload_works) : Json()}};
  }
  return {{"host", sys::host_name().view()},
          {"rank", number_or_null(e.rank ? e.rank->number : -1)},
          {"simulated", is_simulated()},
          {"driver", text_or_null(driver.library)},
          {"cuda_version",
           text_or_null(driver.cuda_version > 0 ? describe_cuda_version(driver.cuda_version) : "")},
          {"visible_gpus", e.visible_gpus()},
          {"program", described},
          {"findings", findings.to_json()}};
}

// Launchers forward lines, not writes, so each line says whose it is.
std::string label_lines(string_view text, const std::string& label) {
  std::string labelled;
  while (!text.empty()) labelled += fmt::format("[{}] {}\n", label, take_until(text, '\n'));
  return labelled;
}

}  // namespace

int run_doctor(const DoctorOptions& options, bool json) {
  const auto time_limit = parse_duration(clean_value(options.timeout));
  if (time_limit.value_or(0) <= 0)
    throw Failure(
        fmt::format("--timeout '{}' is not valid; use a duration such as 30 or 2m", options.timeout));
  Examination examination;
  examination.time_limit = options.timeout;
  ask_driver_in_child(*time_limit, examination);

  // A driver that did not answer the child is not asked again.
  const Context context = observe_for_report(examination.driver.has_value());
  NodeReader node(arena());
  examination.preview = dry_run(context, node);
  const VisibleList list = context.vendor->list_in(arena(), context);
  const Needs needs{.gpus = true,
                    .survey = true,
                    .numbered_list = context.vendor->numbers_in(list),
                    .pci_order = list.pci_order};
  examination.machine = node.read(arena(), context, needs);
  examination.monitor = &node.monitor();
  examination.rank = own_rank();

  Findings findings;
  if (context.vendor == &amd::kVendor) {
    check_amd(examination, findings);
  } else {
    check_driver(examination, findings);
    check_visibility(examination, findings);
    check_unexplained_failure(examination, findings);
  }
  check_capacity(examination, findings);
  check_job(examination, findings);
  check_setup(examination, findings);
  check_site_file(examination, findings);
  check_slurm_plugin(examination, findings);
  std::optional<ProgramReport> program;
  if (options.program) program = check_program(*options.program, examination, findings);
  // If gpushim has found no GPU, the checks above have said why.
  if (examination.preview.assignment.outcome != Outcome::no_gpus)
    findings.add_from(examination.preview, {"no-rank-leased", "unleased", "ray-hid-gpus", "took-busy-gpu"});

  if (json) {
    print_json(to_json(examination, program, findings));
  } else {
    const std::string label = process_label(examination.rank) + (is_simulated() ? " (simulated)" : "");
    const std::string body =
        summarize(examination, program) + (findings.empty() ? "No problem found.\n" : findings.to_text());
    print(examination.rank ? label_lines(body, label) : label + '\n' + body);
  }
  return findings.has_problem() ? kExitProblem : 0;
}

}  // namespace gpushim::cli
