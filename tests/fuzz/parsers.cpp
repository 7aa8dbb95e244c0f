// The entry points of the fuzzers. The sanitizers find bad reads; require() checks what each parser promises.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "base/loader.h"
#include "commands/common/system_files.h"
#include "commands/doctor/elf_file.h"
#include "decide/settings/read_settings.h"
#include "exec/target.h"
#include "family.h"
#include "known/programs/exemptions.h"
#include "known/saved_text.h"
#include "known/schedulers/slurm.h"
#include "known/vendors/table.h"
#include "lease/files/format.h"
#include "node/nvidia/discovery.h"
#include "node/system/process.h"

using namespace gpushim;

// The parsers share their files with code that loads NVIDIA's libraries, which no fuzzer does.
string_view loader::own_library(Arena& /*arena*/) { return {}; }

namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void require_printable(Arena& arena, const Diagnostic& diagnostic) {
  require(diagnostic.line(arena).find_first_of("\n\t\033\xff") == string_view::npos);
}

}  // namespace

extern "C" {

int fuzz_settings(const char* data, size_t size) {
  HeapArena arena;
  for (const SettingSpec& spec : setting_specs()) {
    const auto value = parse_setting(arena, spec.setting, "X", {data, size});
    require_printable(arena, value.error());
    if (value && spec.setting == Setting::share) require(value->number > 0 && value->number <= kWholeGpu);
    if (value && spec.setting == Setting::wait) require(value->number >= 0);
  }
  return 0;
}

int fuzz_site_file(const char* data, size_t size) {
  HeapArena arena;
  const Settings settings = read_settings(arena, {.site_file = {"/etc/gpushim.conf", {data, size}}});
  require_printable(arena, settings.error);
  for (const SettingSpec& spec : setting_specs()) require(!settings.set_by_user(spec.setting));
  is_exempt({.name = "program"}, settings.text(Setting::exempt));
  return 0;
}

int fuzz_visible_list(const char* data, size_t size) {
  HeapArena arena;
  Gpu gpus[2];
  gpus[0].uuid << "8932f937-d72c-4106-c12f-20bd9faed9f6";
  gpus[1].uuid << "8932f937-0000-0000-0000-000000000000";
  gpus[1].index = 1;
  Machine machine;
  machine.gpus = gpus;
  machine.listed = true;
  const Pool pool = read_list(arena, default_vendor(), {string_view(data, size), true}, machine);
  require(pool.stop || (pool.size() >= 1 && pool.size() <= 2 && pool.identified()));
  require_printable(arena, pool.stop ? pool.stop->error : pool.warning);
  return 0;
}

int fuzz_saved(const char* data, size_t size) {
  HeapArena arena;
  const auto saved = parse_saved(arena, {data, size});
  if (!saved) return 0;
  const auto again = parse_saved(arena, write_saved(arena, *saved));
  require(again && again->assigned == saved->assigned && again->id == saved->id);
  return 0;
}

// Lines of NAME=VALUE, an empty line, and the words of a command line: the launchers' variables and options.
int fuzz_process(const char* data, size_t size) {
  const string_view text(data, size);
  const string_view variables = head(text, text.find("\n\n"));
  slurm::classify_task(text, text, true);
  Family family;
  for (const Stage stage : {Stage::load, Stage::exec}) {
    family.start({std::string(variables), stage, std::string(skip(text, variables.size()))});
    require(!family.assignment.is_assigned() || !family.effects.assigned.empty());
  }
  return 0;
}

int fuzz_cpu_sets(const char* data, size_t size) {
  HeapArena arena;
  for (const auto& cpus : {CpuSet::from_list({data, size}), CpuSet::from_mask({data, size})})
    require(!cpus || CpuSet::from_list(describe_cpus(arena, cpus->ids(arena))) == cpus);
  return 0;
}

int fuzz_lease_files(const char* data, size_t size) {
  const auto claim = lease::parse_file_name({data, size});
  require(!claim || claim->kind == lease::Kind::newer || lease::parse_file_name(file_name(*claim)) == claim);
  const lease::Details details = lease::parse_details({data, size});
  require(lease::parse_details(write_details(details)).pid == details.pid);
  return 0;
}

int fuzz_proc_files(const char* data, size_t size) {
  Gpu gpu;
  parse_information({data, size}, gpu);
  require((gpu.fault != GpuFault::none || gpu.minor >= 0) && (gpu.uuid.empty() || is_uuid(gpu.uuid)));
  require(parse_process_status({data, size}).parent >= 0);
  return 0;
}

int fuzz_system_files(const char* data, size_t size) {
  require(cli::parse_loader_cache({data, size}).size() <= size / 24);
  require(cli::mount_of({data, size}, "/dev/shm").point.size() <= 8);
  return 0;
}

int fuzz_program_file(const char* data, size_t size) {
  static const int file = memfd_create("program", 0);
  require(ftruncate(file, 0) == 0 && pwrite(file, data, size, 0) == static_cast<ssize_t>(size));
  const std::string path = "/proc/self/fd/" + std::to_string(file);
  const cli::Target target = cli::inspect_target(cli::Path(path));
  require(!(target.preloadable && target.rejects_preload));
  if (const auto elf = cli::ElfFile::read(path)) elf->find_cuda_traces();
  return 0;
}
}
