// The driver, its kernel module and its device files.
#include <cuda.h>
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include <string_view>
#include "base/sys.h"
#include "commands/common/faults.h"
#include "commands/doctor/examination.h"
#include "known/vendors/nvidia.h"
#include "node/nvidia/driver.h"

namespace gpushim::cli {
namespace {

// What each error of cuInit means, and what mends it.
struct InitAdvice {
  int error;
  std::string_view why;
  std::string_view fix;
};

// By number, because older headers lack the later names. 34, 803 and 804 have findings of their own.
constexpr InitAdvice kAdvice[] = {
    {1, "cuInit was given a value that it does not take, probably by a library in front of the driver.",
     "env -u LD_PRELOAD -u CUDA_INJECTION64_PATH gpushim doctor"},
    {2, "The driver could not reserve its address space, as under a limit on it or under AddressSanitizer.",
     "ulimit -v unlimited; export ASAN_OPTIONS=protect_shadow_gap=0"},
    {3, "The driver could not set itself up. In a program, that also follows a fork after CUDA has started.",
     "nvidia-smi   # if that works, start workers by spawn and not by fork"},
    {36, "The driver is too old for the library that called it.",
     "sudo apt install --only-upgrade nvidia-driver"},
    {46, "The GPU is busy in exclusive compute mode, or its mode prohibits compute.",
     "nvidia-smi -q -d COMPUTE   # and to allow it: sudo nvidia-smi -c DEFAULT"},
    {100,
     "The kernel lists GPUs and nothing hides them, yet the driver offers none. They may have failed to "
     "start.",
     "sudo dmesg | grep RmInitAdapter   # then reset the cards, or reboot"},
    {101, "One failed card can stop the driver for every process, whichever GPU it asks for.",
     "nvidia-smi -L; sudo dmesg | grep -i -e nvrm -e xid   # then reset that card, or reboot"},
    {304, "A system call of the driver's was refused, usually by a sandbox such as seccomp or Landlock.",
     "strace -f -Z gpushim probe   # shows the call to allow"},
    {802, "On a node with NVSwitches, CUDA waits for the fabric manager, whose version must be the driver's.",
     "sudo systemctl start nvidia-fabricmanager"},
    {805, "An MPS daemon's pipes were found, but the daemon or its server does not answer.",
     "nvidia-cuda-mps-control -d   # or, to run without MPS: export CUDA_MPS_PIPE_DIRECTORY=/nonexistent"},
    {806, "A call to the MPS server failed.",
     "echo quit | nvidia-cuda-mps-control; nvidia-cuda-mps-control -d"},
    {807, "The MPS server is recovering from a fault, and takes no clients until its old ones have ended.",
     "echo ps | nvidia-cuda-mps-control   # lists them; then try again"},
    {808, "The MPS server has as many clients as it can take.", "start fewer processes for each GPU"},
    {809, "The MPS server has run out of hardware connections.", "export CUDA_DEVICE_MAX_CONNECTIONS=2"},
    {810, "The MPS server has ended this client.",
     "tail /var/log/nvidia-mps/server.log   # then start the program again"},
    {999, "No CUDA program can start. After a suspend, the nvidia_uvm module often needs reloading.",
     "sudo modprobe -r nvidia_uvm && sudo modprobe nvidia_uvm; sudo dmesg | grep -i -e nvrm -e xid"},
};

constexpr InitAdvice kOther{0, "No CUDA program can start. The kernel's log may say why.",
                            "sudo dmesg | grep -i -e nvrm -e xid"};

const InitAdvice& advice_for(int error) {
  for (const InitAdvice& advice : kAdvice) {
    if (advice.error == error) return advice;
  }
  return kOther;
}

constexpr int kNvmlVersionMismatch = 18;

// The first word of /proc/driver/nvidia/version that looks like 535.129.03.
std::string kernel_module_version(string_view root) {
  char buffer[512];
  for (string_view words = sys::read_file(arena().concat(root, "/proc/driver/nvidia/version").data(), buffer);
       !words.empty();) {
    string_view word = take_until(words, ' ');
    if (!word.empty() && is_digit(word[0]) && has_part(word, ".")) return std::string(take_until(word, '\n'));
  }
  return "";
}

void check_library(const Examination& e, const DriverReport& driver, Findings& findings) {
  const std::string module = kernel_module_version(e.root());
  if (!driver.load_error.empty()) {
    findings.add(
        {Severity::problem, "no-driver-library", "the CUDA driver cannot be loaded: " + driver.load_error,
         "libcuda.so.1 comes with NVIDIA's display driver, not with the toolkit or PyTorch; without it no "
         "program finds a GPU.",
         module.empty()
             ? "sudo apt install nvidia-driver   # or move to a node that has GPUs"
             : "docker run --gpus all ...   # or apptainer exec --nv; outside a container: sudo ldconfig"});
  } else if (driver.init_result == CUDA_ERROR_STUB_LIBRARY || has_part(driver.library, "/stubs/")) {
    findings.add(
        {Severity::problem, "stub-driver",
         "the toolkit's stub was loaded in place of the driver: " + driver.library,
         "The stub is for linking only, and every call into it fails.",
         "export LD_LIBRARY_PATH=$(echo \"$LD_LIBRARY_PATH\" | tr : '\\n' | grep -v stubs | paste -sd:)"});
  } else if (driver.init_result == CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE) {
    findings.add(
        {Severity::problem, "driver-mismatch",
         "a forward-compatibility driver was loaded, which this GPU does not support: " + driver.library,
         "Only data-centre GPUs can run a libcuda that is newer than the kernel module.",
         "export LD_LIBRARY_PATH=$(echo \"$LD_LIBRARY_PATH\" | tr : '\\n' | grep -v compat | paste -sd:)   # "
         "or upgrade the driver"});
  } else if (driver.init_result == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH ||
             (e.nvml_status == kNvmlVersionMismatch && e.visible_gpus() == 0)) {
    std::error_code ignored;
    findings.add(
        {Severity::problem, "driver-mismatch",
         fmt::format("the driver's libraries ({}) and its kernel module ({}) are of different versions",
                     std::filesystem::weakly_canonical(driver.library, ignored).string(),
                     module.empty() ? "unknown" : module),
         "The driver was upgraded while the old module was loaded, or a container brought a libcuda of its "
         "own.",
         "sudo reboot   # in a container, take its compat directory out of LD_LIBRARY_PATH"});
  }
}

// A scheduler denies the GPUs' own files, but never the control device. A container was started with the
// right to open that, or it would not have the file.
bool has_container_lost_devices(const Examination& e) {
  const long error = sys::access(arena().concat(e.root(), "/dev/nvidiactl").data(), R_OK | W_OK);
  return is_in_container(e.environment(), e.root()) && (error == -EPERM || error == -EACCES);
}

void check_device_files(const Examination& e, Findings& findings) {
  if (e.visible_gpus() == 0 && has_container_lost_devices(e)) {
    return findings.add(
        {Severity::problem, "container-lost-devices",
         "this container has /dev/nvidiactl, but may not open it",
         "On the host, 'systemctl daemon-reload' takes away devices that only NVIDIA's hook had allowed. "
         "nvidia-smi then says 'Failed to initialize NVML: Unknown Error'.",
         "restart the container   # to prevent it, name the GPUs through CDI: --device nvidia.com/gpu=all"});
  }
  const Machine& node = e.machine;
  const bool none_works = e.visible_gpus() == 0;
  if (node.denied > 0 && (!node.listed || !e.environment().has("SLURM_JOB_ID"))) {
    findings.add({node.listed ? Severity::note : Severity::problem, "devices-denied",
                  fmt::format("this process may not open {} of the node's GPUs", node.denied),
                  "A device cgroup, or the mode of /dev/nvidia*, hides them; the others are numbered from 0.",
                  e.environment().has("SLURM_JOB_ID") ? "srun --gres=gpu:1 ..."
                                                      : "ls -l /dev/nvidia*; cat /proc/self/cgroup"});
  }
  if (!none_works || kernel_module_version(e.root()).empty()) return;
  std::string missing = node.unreachable > node.denied && !node.listed ? "/dev/nvidia0 and on" : "";
  for (const char* file : {"/dev/nvidiactl", "/dev/nvidia-uvm"}) {
    if (sys::access(arena().concat(e.root(), file).data(), R_OK | W_OK) != 0)
      (missing += missing.empty() ? "" : ", ") += file;
  }
  if (missing.empty()) return;
  findings.add({Severity::problem, "device-files-missing",
                "the kernel module is loaded, but this process cannot open " + missing,
                "CUDA reaches the GPUs through these files.",
                is_in_container(e.environment(), e.root())
                    ? "start the container again, with --gpus all or --nv"
                    : "sudo nvidia-modprobe -u -c 0"});
}

// The driver skips some failed cards, and gives up at others. A bad list or order causes the same error, so
// the driver is asked again without those.
bool has_failed_card_stopped_driver(const Examination& e) {
  return e.driver && e.driver->init_result == CUDA_ERROR_INVALID_DEVICE &&
         ask_driver_order(arena(), e.environment(), {}).empty();
}

void check_cards(const Examination& e, Findings& findings) {
  std::map<GpuFault, std::vector<std::string>> cards;
  for (const Gpu& gpu : e.machine.unusable) {
    // The kernel has no UUID for a card that never started.
    cards[gpu.fault].push_back(fmt::format("{} ({}{}{})", gpu.bus_id.view(), gpu.model.view(),
                                           gpu.uuid.empty() ? "" : ", ", gpu.full_uuid().view()));
  }
  for (const auto& [fault, names] : cards) {
    const FaultWords words = words_for(fault);
    const Severity severity = fault == GpuFault::dead || !e.machine.listed ? Severity::problem
                              : fault == GpuFault::mig_without_instances   ? Severity::warning
                                                                           : Severity::note;
    findings.add(
        {severity, std::string(words.code),
         fmt::format("{} {} {}", names.size() == 1 ? "the card" : "each of the cards",
                     fmt::join(names, " and "), words.what),
         fault == GpuFault::dead && has_failed_card_stopped_driver(e)
             ? "cuInit fails with error 101 for every process that can open this card, whichever GPU it "
               "asks for."
             : "CUDA leaves such a card out and numbers the others from 0, and so does gpushim.",
         std::string(words.fix)});
  }
}

void report_init_error(const DriverReport& driver, Findings& findings) {
  const InitAdvice& advice = advice_for(driver.init_result);
  findings.add({Severity::problem, "init-fails",
                fmt::format("cuInit fails with error {} {}", driver.init_result, driver.init_error),
                std::string(advice.why), std::string(advice.fix)});
}

}  // namespace

void check_driver(const Examination& e, Findings& findings) {
  const std::string kernel_log = "sudo dmesg | grep -i -e nvrm -e xid";
  if (!e.driver) {
    findings.add(e.crash_signal != 0
                     ? Finding{Severity::problem, "init-crashes",
                               fmt::format("the process that called cuInit died (signal {})", e.crash_signal),
                               "Every CUDA program here will die the same way.", kernel_log}
                     : Finding{Severity::problem, "init-hangs",
                               fmt::format("cuInit did not return within the time limit ({})", e.time_limit),
                               "A GPU may be stuck. Many GPUs without persistence mode can also be this "
                               "slow: try --timeout 2m.",
                               kernel_log});
    return;
  }
  const DriverReport& driver = *e.driver;
  check_library(e, driver, findings);
  check_device_files(e, findings);
  const bool is_explained = findings.has_problem();
  check_cards(e, findings);
  if (is_explained || driver.init_result == CUDA_SUCCESS) return;
  // A card, the list or the order causes this one, and each has a finding of its own.
  if (driver.init_result == CUDA_ERROR_INVALID_DEVICE) return;
  if (driver.init_result != CUDA_ERROR_NO_DEVICE) {
    report_init_error(driver, findings);
  } else if (!e.machine.listed && e.machine.unusable.empty() &&
             !hides_all_gpus(e.environment().find(nvidia::kVisibleDevices))) {
    findings.add({Severity::problem, "no-gpus", "the driver's library is here, but it finds no GPU",
                  "There is none, as on a login node, or the kernel module is not loaded.",
                  "lspci -d 10de: && sudo modprobe nvidia"});
  }
}

void check_unexplained_failure(const Examination& e, Findings& findings) {
  if (e.driver && e.driver->init_result != CUDA_SUCCESS && !findings.has_problem())
    report_init_error(*e.driver, findings);
}

}  // namespace gpushim::cli
