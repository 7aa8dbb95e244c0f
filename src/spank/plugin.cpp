// lib/gpushim/spank_gpushim.so: the functions that Slurm calls. docs/site.md says what they achieve.
//
// Slurm loads the plugin for every job, and fails the job if a `required` plugin returns an error. So the
// hooks always return success, and only a job that asked for gpushim is ever stopped.
#include <dlfcn.h>
#include <sys/types.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdint>
#include <cstdlib>

#include "base/catalogue.h"
#include "base/loader.h"
#include "base/print.h"
#include "base/sys.h"
#include "exec/exit_codes.h"
#include "known/launchers/table.h"
#include "spank/components.h"
#include "spank/containers.h"
#include "spank/job_environment.h"
#include "spank/task_binding.h"

#pragma GCC visibility push(default)
extern "C" {
#include <slurm/spank.h>
// In C++, the constants that SPANK_PLUGIN defines would otherwise stay inside this file.
extern const char plugin_name[];
extern const char plugin_type[];
extern const unsigned int plugin_version;
extern const unsigned int spank_plugin_version;
SPANK_PLUGIN(gpushim, 1)
}
#pragma GCC visibility pop

namespace gpushim::spank {
namespace {

constexpr Message kCannotSet{"cannot-set", "the Slurm plugin could not set {}",
                             "shorten it, or use --gpushim=off"};

char own_path[PATH_MAX];  // with symbolic links resolved
Components components;

Libraries find_libraries(Arena& arena) {
  const string_view directory = directory_name(own_path);
  const string_view gpushim = arena.concat(directory_name(directory), '/', cli::kLibraryName);
  const string_view asan_defaults = arena.concat(directory, '/', GPUSHIM_ASAN_DEFAULTS_NAME);
  return {gpushim, asan_defaults,
          access(gpushim.data(), R_OK) == 0 && access(asan_defaults.data(), R_OK) == 0};
}

// A node checks the option again as each task starts. An error from here would only make it forget the
// option.
int check_option(int /*id*/, const char* value, int is_remote) {
  if (is_remote != 0) return 0;
  sys::Scratch arena;
  const Result<PluginOption> request = parse_option(arena, option_text(value));
  if (request) {
    components.take_option(option_text(value));
    return 0;
  }
  print_diagnostic(request.error());
  return -1;
}

char option_name[] = "gpushim";
char option_placeholder[] = "SETTINGS";
char option_help[] =
    "Give each task its own GPU. SETTINGS are optional: off, or such as map=closest,view=first";
constexpr int kValueIsOptional = 2;
spank_option option{option_name, option_placeholder, option_help, kValueIsOptional, 0, check_option};

// Slurm looks an option up by its name alone, so this finds another plugin's too.
bool has_option_of_pyxis(spank_t handle) {
  char names[][16] = {"container-image", "container-name"};
  return std::ranges::any_of(names, [&](char* name) {
    spank_option theirs{name, nullptr, nullptr, 0, 0, nullptr};
    return spank_option_getopt(handle, &theirs, nullptr) == ESPANK_SUCCESS;
  });
}

// Slurm may move the array whenever a variable is set.
char** task_environment(spank_t handle) {
  char** entries = nullptr;
  spank_get_item(handle, S_JOB_ENV, &entries);
  return entries;
}

// Returns the first error, if any.
Diagnostic change_task(Arena& arena, spank_t handle, Span<Change> changes) {
  // A value may point into an entry that an earlier change frees, so all are copied first.
  const List<Change> copies(arena, changes);
  for (Change& change : copies)
    change = {arena.concat(change.name), change.value ? Value(arena.concat(*change.value)) : Value()};
  if (arena.exhausted()) return {kCannotSet.code, "the Slurm plugin has no memory left"};
  for (const auto& [name, value] : copies) {
    if ((value ? spank_setenv(handle, name.data(), value->data(), 1) : spank_unsetenv(handle, name.data())) !=
        0)
      return diagnose(arena, kCannotSet, {name});
  }
  return {};
}

// At this level the line goes to slurmd's log, and not to the job's output.
void log_placement(Arena& arena, spank_t handle, const Binding& binding) {
  uint32_t job = 0;
  uint32_t task = 0;
  spank_get_item(handle, S_JOB_ID, &job);
  spank_get_item(handle, S_TASK_GLOBAL_ID, &task);
  const string_view line =
      arena.concat("job ", job, " task ", task, ": ", describe_placement(arena, binding));
  if (!arena.exhausted()) slurm_info("gpushim: %s", line.data());
}

// Returns the first error, if any.
Diagnostic place_task(Arena& arena, spank_t handle, const Program& program, bool library_enters,
                      bool in_container, bool was_asked) {
  const Binding* binding = dry_run_task(arena, program, Environment(task_environment(handle)), was_asked);
  if (binding != nullptr) log_placement(arena, handle, *binding);
  if (library_enters) return {};
  if (binding == nullptr) return diagnose(arena, msg::kOutOfMemory);
  const auto changes = bind_by_environment(arena, *binding, was_asked, in_container);
  return changes ? change_task(arena, handle, *changes) : changes.error();
}

// Runs in the task's own process, as its user, just before the program starts.
void prepare_task(spank_t handle, Span<char*> site_arguments) {
  sys::Scratch arena;
  int count = 0;
  char** arguments = nullptr;
  spank_get_item(handle, S_JOB_ARGV, &count, &arguments);
  char* value = nullptr;
  const bool has_option = spank_option_getopt(handle, &option, &value) == ESPANK_SUCCESS;
  Job job{Environment(task_environment(handle)), has_option ? Value(option_text(value)) : Value(),
          site_arguments};
  const Libraries libraries = find_libraries(arena);

  const Program program = identify_program(arguments);
  const bool in_container = has_option_of_pyxis(handle) || runs_in_container(job.environment, program);
  job.rejects_preload = in_container;
  // The program is opened only for a job that gpushim is on for.
  JobSetup setup = decide(arena, job, libraries);
  const cli::Target target = setup.is_on && count > 0 && !in_container
                                 ? inspect_program(arguments[0], task_environment(handle))
                                 : cli::Target();
  if (target.rejects_preload) {
    job.rejects_preload = true;
    setup = decide(arena, job, libraries);
  }

  Diagnostic error = setup.is_fatal ? setup.problem : change_task(arena, handle, setup.changes);
  if (!error && setup.is_on && count > 0)
    error = place_task(arena, handle, program, target.preloadable && !in_container, in_container,
                       setup.was_asked);

  // Slurm would ignore an error from an `optional` plugin, and start the task unbound.
  if (error && setup.was_asked) {
    print_diagnostic(error);
    _exit(cli::kExitOwnError);
  }
  int task = 0;
  spank_get_item(handle, S_TASK_ID, &task);
  if (error) print_diagnostic(error);
  if (setup.problem && task == 0) print_diagnostic(setup.problem);  // once for each node
}

// salloc's command is no task, but an mpirun in it may start ranks on this very host. What goes wrong here is
// left for the nodes to report, since a login node need not have the library.
void prepare_salloc(Span<char*> site_arguments) {
  sys::Scratch arena;
  const Job job{Environment(environ), components.option(), site_arguments};
  const JobSetup setup = decide(arena, job, find_libraries(arena));
  if (setup.is_fatal || arena.exhausted()) return;
  for (const auto& [name, value] : setup.changes)
    value ? setenv(name.data(), arena.concat(*value).data(), 1) : unsetenv(name.data());
}

// Slurm calls this once for each component of a job, after its options.
void finish_component(Span<char*> site_arguments) {
  const string_view command = program_invocation_short_name;
  sys::Scratch arena;
  const auto [line, is_fatal] = components.finish_component(arena, command == "sbatch");
  if (line) print_diagnostic(line);
  if (is_fatal) _exit(cli::kExitOwnError);
  if (command == "salloc") prepare_salloc(site_arguments);
}

}  // namespace
}  // namespace gpushim::spank

namespace gpushim {

// The plugin never starts NVIDIA's libraries inside Slurm's processes.
string_view loader::own_library(Arena& arena) { return spank::find_libraries(arena).gpushim; }

}  // namespace gpushim

using gpushim::Span;

int slurm_spank_init(spank_t handle, int count, char** arguments) {
  using namespace gpushim::spank;
  Dl_info own{};
  if (dladdr(own_path, &own) == 0 || realpath(own.dli_fname, own_path) == nullptr) own_path[0] = '\0';
  spank_option_register(handle, &option);
  if (spank_context() == S_CTX_SLURMD) {
    gpushim::sys::Scratch arena;
    if (const auto site = parse_site_arguments(arena, Span<char*>(arguments, count)); !site)
      slurm_error("gpushim: %s", site.error().line(arena).data());
  }
  return ESPANK_SUCCESS;
}

int slurm_spank_init_post_opt(spank_t /*handle*/, int count, char** arguments) {
  if (spank_context() == S_CTX_ALLOCATOR || spank_context() == S_CTX_LOCAL)
    gpushim::spank::finish_component(Span<char*>(arguments, count));
  return ESPANK_SUCCESS;
}

int slurm_spank_user_init(spank_t /*handle*/, int /*count*/, char** /*arguments*/) {
  gpushim::spank::remember_host();
  return ESPANK_SUCCESS;
}

int slurm_spank_task_init(spank_t handle, int count, char** arguments) {
  gpushim::spank::prepare_task(handle, Span<char*>(arguments, count));
  return ESPANK_SUCCESS;
}
