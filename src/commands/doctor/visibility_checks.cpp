// CUDA_VISIBLE_DEVICES, and how the GPUs are numbered.
#include <fmt/format.h>

#include "base/catalogue.h"
#include "commands/doctor/examination.h"
#include "known/schedulers/allocation.h"
#include "known/schedulers/slurm.h"
#include "known/vendors/nvidia.h"

namespace gpushim::cli {
namespace {

bool slurm_gave_no_gpu(const Environment& environment) {
  return environment.has("SLURM_JOB_ID") && !slurm::gave_gpus(environment) &&
         environment.find("SLURM_GPUS_ON_NODE").value_or("0") == "0";
}

void check_hidden(const Examination& e, Findings& findings) {
  const Environment& environment = e.environment();
  const Value list = environment.find(nvidia::kVisibleDevices);
  const bool hidden = hides_all_gpus(list);
  const std::string saw = fmt::format("CUDA_VISIBLE_DEVICES='{}' hides every GPU", list.value_or(""));
  if (hidden && environment.has("RAY_RAYLET_PID")) {
    findings.add(
        {Severity::problem, "ray-hid-gpus", saw + ", in a Ray task or actor",
         "Ray hides the GPUs from those that ask for none, on Spark too. Ray Data ignores a function's "
         "@ray.remote, and goes by the call.",
         "@ray.remote(num_gpus=1)   # or 0.2; in Ray Data: dataset.flat_map(function, num_gpus=0.2)"});
  } else if (slurm_gave_no_gpu(environment) && (hidden || e.visible_gpus() == 0)) {
    findings.add({Severity::problem, "slurm-job-without-gpus",
                  fmt::format("Slurm job {} has no GPU", environment["SLURM_JOB_ID"]),
                  "Slurm hides the GPUs from a job that asks for none.",
                  "sbatch --gres=gpu:1 ...   # or srun, salloc"});
  } else if (hidden) {
    findings.add({Severity::problem, "gpus-hidden", saw,
                  "An empty value means no GPU, which is not the same as unset.",
                  "unset CUDA_VISIBLE_DEVICES"});
  }
}

// By itself and not from the preview, which a bad setting or the policy may have cut short.
void check_list(const Examination& e, Findings& findings) {
  const Value list = e.environment().find(nvidia::kVisibleDevices);
  if (!list || hides_all_gpus(list)) return;
  findings.add_from(read_list(arena(), nvidia::kVendor, {list, true}, e.machine));
}

void check_order(const Examination& e, Findings& findings) {
  const Diagnostic bad = nvidia::kVendor.check_order(arena(), e.environment().find(nvidia::kDeviceOrder));
  if (!bad) return;
  findings.add(
      {Severity::problem, std::string(bad.code), std::string(bad.cause),
       "The driver takes only PCI_BUS_ID and FASTEST_FIRST, in capitals. Empty is not the same as unset.",
       "export CUDA_DEVICE_ORDER=PCI_BUS_ID"});
}

void check_listing(const Examination& e, Findings& findings) {
  if (e.preview.assignment.outcome != Outcome::no_gpus || e.visible_gpus() <= 1) return;
  findings.add({Severity::problem, "cannot-list-gpus",
                std::string(diagnose(arena(), msg::kCannotList, {e.visible_gpus()}).cause),
                "CUDA works, but gpushim cannot choose among GPUs that it cannot list.",
                fmt::format("export CUDA_VISIBLE_DEVICES=$(seq -s, 0 {})", e.visible_gpus() - 1)});
}

void check_allocation(const Examination& e, Findings& findings) {
  const Allocation allocation = find_allocation(arena(), e.context(), e.machine);
  const Value list = e.environment().find(nvidia::kVisibleDevices);
  if (allocation.gpus.empty() || hides_all_gpus(list)) return;
  const Diagnostic outside =
      list ? check_against_allocation(arena(), e.context(), e.machine,
                                      read_list(arena(), nvidia::kVendor, {list, true}, e.machine).entries)
           : Diagnostic();
  if (outside) {
    findings.add({Severity::problem, std::string(outside.code), std::string(outside.cause),
                  "Nothing keeps this process off that GPU, which may be someone else's.",
                  fmt::format("export CUDA_VISIBLE_DEVICES=${}", allocation.variable)});
  } else if (!list) {
    findings.add(
        {Severity::warning, "allocation-not-enforced",
         fmt::format("this process sees all {} GPUs, although it was given {}={}", e.machine.gpus.size(),
                     allocation.variable, allocation.value),
         "A program without gpushim takes the first of them, which may be someone else's. A privileged "
         "container sees every GPU.",
         fmt::format("export CUDA_VISIBLE_DEVICES=${}   # or gpushim exec -- PROGRAM", allocation.variable)});
  }
}

// Other real variables are close to these names too, such as CUDA_VISIBLE_DEVICES1 and HIP_VISIBLE_DEVICES.
void check_spelling(const Examination& e, Findings& findings) {
  e.environment().for_each("", [&](string_view name, string_view value) {
    for (const string_view meant :
         {nvidia::kVisibleDevices, nvidia::kDeviceOrder, string_view("NVIDIA_VISIBLE_DEVICES")}) {
      const bool is_numbered = has_prefix(name, meant) && parse_int(skip(name, meant.size()));
      if (name == meant || is_numbered || edit_distance(name, meant) > 2 ||
          !equals_ignoring_case(head(name, 1), head(meant, 1)))
        continue;
      findings.add({Severity::warning, "misspelt-variable",
                    fmt::format("{} is set, but the variable's name is {}", name, meant),
                    "Nothing reads the misspelt one, so it has no effect.",
                    fmt::format("export {}={}", meant, shell_quote(value))});
    }
  });
}

void check_numbering(const Examination& e, Findings& findings) {
  const Machine& node = e.machine;
  const Value list = e.environment().find(nvidia::kVisibleDevices);
  const bool uses_integers = !list || has_integer_entries(*list);
  if (node.mixed_models && uses_integers && e.environment()[nvidia::kDeviceOrder] != nvidia::kPciOrder) {
    std::string order;
    for (size_t i = 0; i < e.visible_gpus(); ++i) {
      const Gpu* gpu = node.find(skip(e.driver->devices[i].uuid, 4));
      if (gpu != nullptr)
        order += fmt::format("{} cuda:{} is nvidia-smi's {}", order.empty() ? ':' : ',', i, gpu->index);
    }
    findings.add(
        {Severity::warning, "mixed-models", "this node has GPUs of different models" + order,
         "CUDA counts the fastest first and nvidia-smi counts by bus, so one number can mean two cards.",
         "export CUDA_DEVICE_ORDER=PCI_BUS_ID"});
  }
  if (node.has_instances() && uses_integers) {
    findings.add(
        {Severity::warning, "mig-numbering", "a GPU here is divided into MIG instances",
         "A number names only a card's first instance, and drivers differ in how they number such cards.",
         "export CUDA_VISIBLE_DEVICES=$(gpushim acquire)   # or a MIG-... id from nvidia-smi -L"});
  }
  if (node.mps_running && uses_integers) {
    findings.add({list ? Severity::warning : Severity::note, "mps-numbering", "an MPS daemon is running",
                  "Its clients count only the GPUs that it was started with, from 0.",
                  "export CUDA_VISIBLE_DEVICES=GPU-...   # a UUID from nvidia-smi -L"});
  }
}

}  // namespace

void check_visibility(const Examination& examination, Findings& findings) {
  check_hidden(examination, findings);
  check_list(examination, findings);
  check_order(examination, findings);
  check_listing(examination, findings);
  check_allocation(examination, findings);
  check_spelling(examination, findings);
  check_numbering(examination, findings);
}

}  // namespace gpushim::cli
