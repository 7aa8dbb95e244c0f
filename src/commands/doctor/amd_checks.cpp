// AMD's device files, lists and runtime.
#include <fmt/format.h>

#include "commands/doctor/examination.h"
#include "known/vendors/amd.h"
#include "node/amd/discovery.h"

namespace gpushim::cli {
namespace {

void check_amds_device_files(const Examination& e, Findings& findings) {
  const amd::Listing listing = amd::list_gpus(arena(), e.root());
  if (!listing.forbidden.empty()) {
    findings.add(
        {Severity::problem, "render-node-forbidden",
         fmt::format("this user may not open {}", listing.forbidden),
         "ROCr then finds no GPU at all, even if it is asked only for another one.",
         fmt::format("sudo usermod -aG $(stat -c %G {}) $USER   # and log in again", listing.forbidden)});
  } else if (listing.gpus.empty()) {
    findings.add(
        {Severity::problem, listing.denied > 0 ? "devices-denied" : "device-files-missing",
         fmt::format("the kernel has {} of AMD's GPUs, and this process can open none", listing.unreachable),
         "ROCr reaches them through /dev/kfd and /dev/dri, which a container or a job must be given.",
         e.environment().has("SLURM_JOB_ID")
             ? "srun --gres=gpu:1 ..."
             : "podman run --device=/dev/kfd --device=/dev/dri ...   # or apptainer exec --rocm"});
  }
}

void check_amds_lists(const Examination& e, Findings& findings) {
  const VisibleList list = amd::kVendor.list_in(arena(), e.context());
  if (!list.text || !e.machine.listed) return;
  if (!hides_all_gpus(list.text)) return findings.add_from(read_list(arena(), amd::kVendor, list, e.machine));
  const bool is_rays = e.environment().has("RAY_RAYLET_PID");
  findings.add({Severity::problem, is_rays ? "ray-hid-gpus" : "gpus-hidden",
                fmt::format("{}='{}' hides every GPU", list.variable, list.typed),
                "An empty value means no GPU, which is not the same as unset.",
                is_rays ? "@ray.remote(num_gpus=1)" : fmt::format("unset {}", list.variable)});
}

void check_hip(const Examination& e, Findings& findings) {
  const std::string kernel_log = "sudo dmesg | grep -i -e amdgpu -e kfd";
  if (!e.driver) {
    findings.add({Severity::problem, e.crash_signal != 0 ? "init-crashes" : "init-hangs",
                  e.crash_signal != 0
                      ? fmt::format("the process that started HIP died (signal {})", e.crash_signal)
                      : fmt::format("HIP did not start within the time limit ({})", e.time_limit),
                  "Every HIP program here will do the same.", kernel_log});
  } else if (!e.driver->load_error.empty() && !is_simulated()) {
    findings.add({Severity::note, "no-driver-library", "HIP was not tried: " + e.driver->load_error,
                  "gpushim does not need it, and some programs, such as PyTorch, bring their own.",
                  "export LD_LIBRARY_PATH=/opt/rocm/lib   # or load the site's module for ROCm"});
  } else if (e.driver->load_error.empty() && e.visible_gpus() == 0 && !findings.has_problem()) {
    findings.add({Severity::problem, "init-fails",
                  fmt::format("HIP finds no GPU, and gives error {}", e.driver->init_result),
                  "The kernel lists GPUs and nothing hides them. This release of ROCm may not support them.",
                  kernel_log});
  }
}

}  // namespace

void check_amd(const Examination& examination, Findings& findings) {
  check_amds_device_files(examination, findings);
  check_amds_lists(examination, findings);
  check_hip(examination, findings);
}

}  // namespace gpushim::cli
