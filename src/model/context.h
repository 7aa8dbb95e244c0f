// The first value of the pipeline: all that a binding may know of its process. node/observe.h makes it from
// the running process, and a test makes it by hand.
#pragma once

#include "base/gpu.h"
#include "model/lineage.h"

namespace gpushim {

struct Vendor;

// What the GPUs are wanted for. The commands on leases bind nothing, but find their pool in the same way.
enum class Purpose {
  bind,
  hold,          // `gpushim acquire`
  hold_one_gpu,  // gpu_lock, whatever the settings ask for
  look_at_pool,  // whatever the settings ask of a lease
  look_at_node,  // whatever the process's list says too
};

// When a binding happens.
enum class Stage {
  load,  // the library is being loaded: do only what is certain and cheap
  exec,  // `gpushim exec`: the same, but an explicit --lock takes its lease now
  init,  // cuInit, or a program that the library cannot enter: the last chance
};

// What the process that Slurm started for this task is. The variables cannot tell, because a batch job or a
// shell inherits those of the step that it was started from.
enum class SlurmTask { program, batch_script, interactive_shell };

constexpr string_view kDefaultSiteFile = "/etc/gpushim.conf";
constexpr size_t kLongestSiteFile = 64 << 10;

// The file of a site's defaults, as it was read.
struct SiteFile {
  string_view path = {};
  string_view text = {};
  long error = 0;  // a negated errno. A default file that is missing is no error.
};

struct Context {
  Environment environment = {};
  Program program = {};
  const Vendor* vendor = nullptr;  // never null once the process has been observed
  // For a vendor that translates lists: its GPUs that this process can open, in bus order. Its lists cannot
  // even be compared without them, so unlike other facts of the machine they are read at once.
  Span<Gpu> listed_gpus = {};
  bool has_both_vendors = false;
  Purpose purpose = Purpose::bind;
  Stage stage = Stage::load;
  bool may_ask_driver = false;  // through the monitor or a helper process
  bool in_library = false;      // so gpushim will see what the driver shows once it has started
  bool is_late = false;         // the driver has started already, and has read its list
  bool cannot_unset = false;    // Go's children get the first environment, with only its values replaced
  bool is_ambient = false;      // the site has brought the library, and the user has not asked for it
  bool has_bound = false;  // the saved assignment is from this process's own cuInit, and not from a parent
  bool sizes_job = false;  // `gpushim run`: a lease is as large as the launcher's command line asks
  bool has_outer_job_ended = false;  // `gpushim run`, among what a leased job has left behind
  bool reports_identity = false;     // the caller is told the GPUs' UUIDs, so every card is checked
  string_view saved = {};            // GPUSHIM_ASSIGNMENT, or the copy that the library remembered
  // Set if it is EGL or Vulkan that asks, and not CUDA: the devices that its driver lists.
  std::optional<Span<Uuid>> graphics_devices = {};
  SiteFile site_file = {};
  string_view torque_gpus = {};  // the text of the file in which Torque lists the job's
  string_view host = {};
  int pid = 0;
  int parent_pid = 0;
  uint64_t fresh_id = 0;  // random, for a new assignment
  SlurmTask slurm_task = SlurmTask::program;
  Lineage lineage = {};              // only where several launchers' variables are set
  Span<string_view> libraries = {};  // the file names of those that are loaded; known only in the library
  int free_port = 0;                 // of TCP; known only in a launcher under `gpushim run`
  // These two are known only in a launcher, and the first in front of one too.
  string_view executable = {};  // the name of the file that is running
  string_view library = {};     // the absolute path of libgpushim.so

  // What stands before /proc, /sys and /dev. It is empty except on a simulated node.
  string_view root() const { return environment[kSimulatedRootVariable]; }
};

// Reads the fourth value: from the running node, or in a test from a description.
class MachineReader {
 public:
  // Reads only what `needs` names. If the context allows it, this may load the vendor's monitor or start a
  // helper process, and so use the dynamic loader.
  virtual Machine read(Arena& arena, const Context& context, const Needs& needs) = 0;

 protected:
  ~MachineReader() = default;
};

}  // namespace gpushim
