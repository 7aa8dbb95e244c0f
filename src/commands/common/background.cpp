#include "commands/common/background.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/sys.h"
#include "commands/common/child.h"
#include "node/system/process.h"

namespace gpushim::cli {
namespace {

std::span<char> command_line;

}  // namespace

bool is_supervisor(int pid) {
  const Text<16> name = process_status(pid).name;
  return name.view() == kSupervisorName || name.view() == kStandbyName;
}

char** copy_arguments(int count, char** arguments) {
  static const std::vector<std::string> words(arguments, arguments + count);
  static std::vector<char*> copy = pointers_to(words);
  if (count > 0) command_line = {arguments[0], arguments[count - 1] + words.back().size()};
  return copy.data();
}

void retitle(const char* name) {
  prctl(PR_SET_NAME, name);
  std::ranges::fill(command_line, '\0');
  string_view(name).copy(command_line.data(), command_line.size());
}

void leave_session(const char* name) {
  setsid();  // fails if the parent was first to give it a process group, which does as well
  prctl(PR_SET_NAME, name);
}

void close_descriptors_except(const std::function<bool(int)>& is_needed) {
  std::vector<int> inherited;
  {
    sys::Scratch arena;
    const sys::Fd directory = sys::open("/proc/self/fd", O_DIRECTORY);
    sys::Listing listing(arena, directory.get());
    while (const char* name = listing.next()) inherited.push_back(parse_int(name).value_or(-1));
  }
  for (const int fd : inherited) {
    if (!is_needed(fd)) close(fd);
  }
}

void silence(std::initializer_list<int> streams) {
  const sys::Fd nothing = sys::open("/dev/null", O_RDWR);
  for (const int stream : streams) dup2(nothing.get(), stream);
}

}  // namespace gpushim::cli
