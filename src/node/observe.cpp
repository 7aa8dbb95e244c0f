#include "node/observe.h"

#include <netinet/in.h>
#include "base/loader.h"
#include "base/sys.h"
#include "known/launchers/table.h"
#include "known/schedulers/slurm.h"
#include "model/quantities.h"
#include "node/lineage.h"
#include "node/system/process.h"
#include "node/vendor_readers.h"

namespace gpushim {
namespace {

bool may_bind_at_load(const Context& context) {
  const Environment& environment = context.environment;
  const auto gave_rank = [&](const Launcher& launcher) {
    return launcher.has_worker(environment) ||
           (environment.has(launcher.rank_variable) &&
            (launcher.why_no_rank == nullptr || launcher.why_no_rank(context).empty()));
  };
  return context.program.is_launcher || !context.saved.empty() ||
         environment.has(spec_of(Setting::rank_var).variable) || std::ranges::any_of(launchers(), gave_rank);
}

// The file that this process should read; empty for none. Most processes on a node have no rank and never use
// CUDA, and those read none.
string_view site_file_for(const Context& context) {
  if (context.stage == Stage::load && !may_bind_at_load(context)) return {};
  const string_view named = clean_value(context.environment[spec_of(Setting::config).variable]);
  if (named.empty()) return kDefaultSiteFile;
  // A relative path is a bad setting, and is reported as one.
  return named[0] == '/' ? named : "";
}

SlurmTask inspect_slurm_task(const Environment& environment) {
  const auto task = parse_int(environment["SLURM_TASK_PID"]);
  if (!task || !environment.has("SLURM_STEP_ID")) return SlurmTask::program;
  char own[512];
  char parents[64];
  return slurm::classify_task(command_line_of(*task, own),
                              command_line_of(process_status(*task).parent, parents),
                              environment.has("SLURM_PTY_PORT"));
}

// The Slurm plugin always preloads its companion beside the library.
constexpr string_view kCompanion = "asan_defaults.so";

int count_preloads(const Environment& environment, string_view name) {
  int count = 0;
  for (string_view rest = environment["LD_PRELOAD"]; has_part(rest, name); ++count)
    rest = skip(rest, rest.find(name) + 1);
  return count;
}

bool is_brought_by_site(Arena& arena, const Environment& environment) {
  if (count_preloads(environment, kCompanion) > 0) return true;
  for (string_view rest = sys::read_file(arena, "/etc/ld.so.preload", 4096); !rest.empty();) {
    string_view line = take_until(rest, '\n');
    if (has_part(take_until(line, '#'), "libgpushim.so")) return true;
  }
  return false;
}

// The kernel picks one at random, so two jobs that ask at once are very unlikely to get the same.
int find_free_port() {
  const sys::Fd socket(sys::call(SYS_socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{AF_INET, 0, {}, {}};
  socklen_t size = sizeof address;
  if (sys::call(SYS_bind, socket.get(), &address, size) == 0)
    sys::call(SYS_getsockname, socket.get(), &address, &size);
  return __builtin_bswap16(address.sin_port);
}

}  // namespace

bool asks_for_gpushim(const Environment& environment) {
  const int by_plugin = environment.has("SLURM_GPUSHIM") ? 0 : count_preloads(environment, kCompanion);
  return environment.has(kCommandVariable) || count_preloads(environment, "libgpushim.so") > by_plugin;
}

void add_libraries(Context& context, Span<string_view> libraries) {
  context.libraries = libraries;
  // In a container engine, the companion has taken both libraries out of LD_PRELOAD by now.
  const Environment& environment = context.environment;
  if (contains(libraries, kCompanion) && count_preloads(environment, kCompanion) == 0)
    context.is_ambient = !asks_for_gpushim(environment) && !environment.has("SLURM_GPUSHIM");
}

SiteFile load_site_file(Arena& arena, const Context& context) {
  const string_view path = site_file_for(context);
  if (path.empty()) return {};
  const sys::Fd file = sys::open(arena.concat(path).data(), O_RDONLY | O_NONBLOCK);
  if (!file) return {path, {}, file.get() == -ENOENT && path == kDefaultSiteFile ? 0 : file.get()};
  // One byte more than the limit shows that the file is too long.
  auto* buffer = static_cast<char*>(arena.take(kLongestSiteFile + 1));
  // Unlike read, this fails on a pipe.
  const long length = sys::call(SYS_pread64, file.get(), buffer, kLongestSiteFile + 1, 0);
  return length < 0 ? SiteFile{path, {}, length} : SiteFile{path, {buffer, static_cast<size_t>(length)}};
}

Context observe(Arena& arena, const Environment& environment, const Program& program, Stage stage,
                bool may_ask_driver, const Vendor* driver) {
  const bool is_starting_launcher = program.is_launcher && stage == Stage::load;
  Context context{
      .environment = environment,
      .program = program,
      .stage = stage,
      .may_ask_driver = may_ask_driver,
      .is_ambient = !asks_for_gpushim(environment) && is_brought_by_site(arena, environment),
      .saved = environment[kAssignmentVariable],
      .host = arena.concat(sys::host_name()),
      .pid = sys::pid(),
      .parent_pid = static_cast<int>(sys::call(SYS_getppid)),
      .fresh_id = sys::random_id(),
      .slurm_task = inspect_slurm_task(environment),
      .lineage = read_lineage_of_ranks(arena, environment),
      .free_port = is_starting_launcher && environment[kCommandVariable] == "run" ? find_free_port() : 0,
      .executable = is_starting_launcher ? executable_name(arena) : "",
      .library = is_starting_launcher ? loader::own_library(arena) : ""};
  choose_vendor(arena, context, driver);
  if (environment.has("PBS_GPUFILE"))
    context.torque_gpus = sys::read_file(arena, environment["PBS_GPUFILE"].data(), 1 << 20);
  context.site_file = load_site_file(arena, context);
  return context;
}

}  // namespace gpushim
