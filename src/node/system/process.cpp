#include "node/system/process.h"

#include "known/launchers/table.h"

namespace gpushim {
namespace {

constexpr long kPidfdOpen = 434;  // on every architecture; older headers lack the name

string_view read_process_file(int pid, string_view name, std::span<char> buffer) {
  Text<48> path;
  return sys::read_file((path << "/proc/" << pid << '/' << name).c_str(), buffer);
}

}  // namespace

ProcessStatus process_status(int pid) {
  char buffer[512];
  return parse_process_status(read_process_file(pid, "stat", buffer));
}

ProcessStatus parse_process_status(string_view fields) {
  constexpr uint64_t kForkedWithoutExec = 0x40;  // PF_FORKNOEXEC
  ProcessStatus status;
  const size_t name_end = fields.rfind(')');
  if (name_end == string_view::npos) return status;
  status.name << skip(head(fields, name_end), fields.find('(') + 1);
  fields = skip(fields, name_end + 2);
  for (int field = 3; field <= 22; ++field) {  // numbered as in proc(5)
    const string_view value = take_until(fields, ' ');
    if (field == 3) status.zombie = value == "Z";
    if (field == 4) status.parent = parse_int(value).value_or(0);
    if (field == 9) status.forked_without_exec = (parse_number(value).value_or(0) & kForkedWithoutExec) != 0;
    if (field == 9) status.has_flags = value != "0";
    if (field == 22) status.start_time = parse_number(value).value_or(0);
  }
  return status;
}

FollowedProcess::FollowedProcess(int pid)
    : pid_(pid), handle_(sys::call(kPidfdOpen, pid, 0)), start_time_(process_status(pid).start_time) {}

bool FollowedProcess::outlives(int64_t nanoseconds) const {
  if (sys::wait_readable(handle_.get(), nanoseconds) > 0) return false;
  if (handle_) return true;
  const ProcessStatus status = process_status(pid_);
  return status.start_time == start_time_ && start_time_ != 0 && !status.zombie;
}

string_view command_line_of(int pid, std::span<char> buffer) {
  return read_process_file(pid, "cmdline", buffer);
}

Program program_of(Arena& arena, int pid, std::span<char> buffer) {
  List<const char*> words(arena);
  for (string_view rest = command_line_of(pid, buffer); !rest.empty();) {
    const string_view word = take_until(rest, '\0');
    // A daemon may add its state to its name: "slurmstepd: [7.0]".
    words.push(arena.concat(words.empty() ? head(word, word.find(": ")) : word).data());
  }
  words.push(nullptr);
  return identify_program(arena.exhausted() ? nullptr : words.begin());
}

string_view environment_of(int pid, std::span<char> buffer) {
  return read_process_file(pid, "environ", buffer);
}

bool is_in_lineage(int pid, int descendant) {
  for (; descendant > 0; descendant = process_status(descendant).parent) {
    if (descendant == pid) return true;
  }
  return false;
}

bool has_mapped(int pid, string_view text) {
  // Given this much room, the kernel returns only whole lines.
  constexpr size_t kRoom = 1 << 17;
  sys::Scratch arena;
  auto* lines = static_cast<char*>(arena.take(kRoom));
  const sys::Fd maps = sys::open((Text<32>("/proc/") << pid << "/maps").c_str(), O_RDONLY);
  for (long length = 0; (length = sys::call(SYS_read, maps.get(), lines, kRoom)) > 0;) {
    if (has_part({lines, static_cast<size_t>(length)}, text)) return true;
  }
  return false;
}

bool runs_parents_program() {
  const auto file_of = [](long pid) {
    struct stat status {};
    sys::call(SYS_newfstatat, AT_FDCWD, (Text<32>("/proc/") << pid << "/exe").c_str(), &status, 0);
    return std::pair(status.st_dev, status.st_ino);
  };
  return file_of(sys::pid()) == file_of(sys::call(SYS_getppid));
}

uint64_t pid_namespace() {
  struct stat status {};
  sys::call(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &status, 0);
  return status.st_ino;
}

int64_t outer_uid(Arena& arena) {
  for (string_view rest = sys::read_file(arena, "/proc/self/uid_map", 4096); !rest.empty();) {
    string_view line = take_until(rest, '\n');
    const auto next_number = [&] { return parse_number(take_until(line = trim(line), ' ')).value_or(0); };
    const uint64_t inside = next_number();
    const uint64_t outside = next_number();
    if (sys::uid() - inside < next_number()) return static_cast<int64_t>(outside + (sys::uid() - inside));
  }
  return -1;
}

std::optional<uid_t> owner_of(int pid) {
  struct stat status {};
  if (sys::stat_link(AT_FDCWD, (Text<24>("/proc/") << pid).c_str(), status) != 0) return {};
  return status.st_uid;
}

string_view executable_name(Arena& arena) { return base_name(sys::read_link(arena, "/proc/self/exe")); }

}  // namespace gpushim
