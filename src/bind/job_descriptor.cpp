#include "bind/job_descriptor.h"

#include "node/system/process.h"

namespace gpushim {
namespace {

constexpr int kJobDescriptor = 894;  // just below that of saved_descriptor.cpp
constexpr const char* kJobFileName = "gpushim-job";

// Empty unless the process has the file. Nothing else that it has under that number is opened.
string_view path_of_job_file(Arena& arena, int pid) {
  const string_view path = arena.concat("/proc/", pid, "/fd/", kJobDescriptor);
  return has_part(sys::read_link(arena, path.data()), arena.concat("memfd:", kJobFileName)) ? path : "";
}

string_view nearest_job_file(Arena& arena) {
  for (int pid = sys::pid(); pid > 0 && owner_of(pid) == sys::uid(); pid = process_status(pid).parent) {
    if (const string_view path = path_of_job_file(arena, pid); !path.empty()) return path;
  }
  return {};
}

}  // namespace

void publish_job_variables(Arena& arena, const Facts& facts, const Effects& effects) {
  // A job with no limit leaves an empty file, which hides that of any job from which it descends.
  const sys::Fd file = sys::make_file_in_memory(kJobFileName);
  if (!effects.saved.memory_limits.empty()) {
    const string_view variables =
        arena.concat(kAssignmentVariable, '=', effects.saved_text, '\0', spec_of(Setting::lock_dir).variable,
                     '=', facts.settings.lock_dir());
    if (sys::write(file.get(), variables) < 0) return;
  }
  const bool is_taken = sys::call(SYS_fcntl, kJobDescriptor, F_GETFD) >= 0;
  if (is_taken && !path_of_job_file(arena, sys::pid()).empty()) sys::call(SYS_close, kJobDescriptor);
  sys::Fd copy(sys::call(SYS_fcntl, file.get(), F_DUPFD, kJobDescriptor));
  if (copy.get() == kJobDescriptor) copy.release();
}

Environment with_job_variables(Arena& arena, const Environment& environment) {
  const string_view path = environment.has(kAssignmentVariable) ? "" : nearest_job_file(arena);
  if (path.empty()) return environment;
  List<const char*> entries(arena);
  environment.for_each("", [&](string_view name, string_view) { entries.push(name.data()); });
  for (string_view rest = sys::read_file(arena, path.data(), 64 << 10); !rest.empty();) {
    const string_view entry = take_until(rest, '\0');
    const string_view name = head(entry, entry.find('='));
    // A process that names another lease directory is no part of this job.
    if (environment.has(name) && environment[name] != skip(entry, name.size() + 1)) return environment;
    if (!environment.has(name)) entries.push(arena.concat(entry).data());
  }
  entries.push(nullptr);
  return arena.exhausted() ? environment : Environment(entries.begin());
}

}  // namespace gpushim
