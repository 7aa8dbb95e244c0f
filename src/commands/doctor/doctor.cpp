// gpushim doctor
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/sys.h"
#include "commands/common/commands.h"
#include "commands/common/self.h"
#include "commands/doctor/asking_child.h"
#include "commands/doctor/examination.h"
#include "known/vendors/amd.h"
#include "model/quantities.h"
#include "node/nvidia/nvml.h"

namespace gpushim::cli {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DriverDevice, name, uuid, bus_id)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DriverReport, load_error, library, cuda_version, init_result, init_error,
                                   devices)

namespace {

nlohmann::json answer_for_driver() {
  const Vendor& vendor = *observe_self().vendor;
  switch_gpushim_off();
  Nvml nvml(arena());
  if (&vendor != &amd::kVendor) nvml.open(observe_self().root());
  return {{"driver", ask_driver(vendor)}, {"nvml", nvml.status()}};
}

void ask_driver_in_child(int64_t time_limit, Examination& examination) {
  const ChildAnswer answer = ask_in_child(time_limit, answer_for_driver);
  examination.crash_signal = answer.crash_signal;
  if (!answer.value) return;
  examination.driver = answer.value->at("driver").get<DriverReport>();
  examination.nvml_status = answer.value->at("nvml");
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
  for (const GraphicsReport& report : e.graphics)
    add(report.api.c_str(), fmt::format("can render on {} of {}", report.found.size(),
                                        report.found.size() + report.missing.size()));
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
  const auto gpus_of = [&](const char* api) {
    const auto report = std::ranges::find(e.graphics, api, &GraphicsReport::api);
    return report != e.graphics.end() ? Json(report->found) : Json();
  };
  return {{"host", sys::host_name().view()},
          {"rank", number_or_null(e.rank ? e.rank->number : -1)},
          {"simulated", is_simulated()},
          {"driver", text_or_null(driver.library)},
          {"cuda_version",
           text_or_null(driver.cuda_version > 0 ? describe_cuda_version(driver.cuda_version) : "")},
          {"visible_gpus", e.visible_gpus()},
          {"egl_gpus", gpus_of("EGL")},
          {"vulkan_gpus", gpus_of("Vulkan")},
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
    examination.graphics = ask_graphics_drivers(examination, *time_limit);
    check_graphics(examination, findings);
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
