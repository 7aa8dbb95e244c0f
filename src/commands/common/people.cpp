#include "commands/common/people.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "exec/user_database.h"
#include "node/system/process.h"

namespace gpushim::cli {

std::string user_name(uid_t uid) {
  const string_view name = look_up_user(uid);
  return name.empty() ? std::to_string(uid) : std::string(name);
}

std::string command_of(int pid) {
  char buffer[256];
  std::string command(command_line_of(pid, buffer));
  std::replace(command.begin(), command.end(), '\0', ' ');
  return std::string(trim(command));
}

std::vector<std::string> arguments_of(int pid) {
  std::vector<char> buffer(1 << 17);
  std::vector<std::string> words;
  for (string_view rest = command_line_of(pid, buffer); !rest.empty();)
    words.emplace_back(take_until(rest, '\0'));
  return words;
}

// By its executable: a script gives its own name to the shell that runs it.
bool is_shell(int pid) {
  std::error_code error;
  const std::string name =
      std::filesystem::read_symlink("/proc/" + std::to_string(pid) + "/exe", error).filename();
  return error || has_suffix(head(name, name.find_first_of("-.0123456789 ")), "sh") || name == "busybox";
}

}  // namespace gpushim::cli
