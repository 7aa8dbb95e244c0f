#include "commands/leases/caller.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "commands/common/people.h"
#include "commands/common/system_files.h"
#include "node/system/process.h"

namespace gpushim::cli {
namespace {

// system(), popen() and Python's shell=True start `sh -c COMMAND`. If nothing follows this command there, the
// hold is meant for the program that started the shell.
bool ends_with_this_command(int shell) {
  const std::vector<std::string> words = arguments_of(shell);
  const auto is_command_flag = [](const std::string& word) {
    return word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
  };
  auto script = std::find_if(words.begin(), words.end(), is_command_flag);
  // Anything before that flag which is no flag itself is a script's file.
  if (script == words.end() ||
      !std::all_of(words.begin() + 1, script, [](const std::string& word) { return word.starts_with('-'); }))
    return false;
  if (++script != words.end() && *script == "--") ++script;
  if (script == words.end()) return false;

  string_view rest = trim(*script);
  const size_t start = std::min(rest.find("acquire"), rest.find("--id"));
  if (start == string_view::npos) return false;
  rest = skip(rest, start);
  if (rest.ends_with(';')) rest.remove_suffix(1);
  for (size_t i = 1; i < rest.size(); ++i) {
    const bool is_redirection = rest[i] == '&' && (rest[i - 1] == '>' || skip(rest, i + 1).starts_with('>'));
    if (has_part(";&)`\n", rest.substr(i, 1)) && !is_redirection) return false;
  }
  return !has_part(rest, "||");
}

// A process is in its parent's session unless it leads one. So a parent in another session is init, or a
// subreaper, which has adopted it and may never end.
bool is_adopted(int child, int parent) {
  const int session = getsid(child);
  const int parents_session = getsid(parent);
  return session > 0 && session != child && parents_session >= 0 && parents_session != session;
}

// Where the kernel does not say, a subshell is known by what exec would have replaced.
bool is_fork(int pid, const ProcessStatus& status) {
  if (status.has_flags) return status.forked_without_exec;
  return std::ranges::all_of(std::array{"cmdline", "auxv"}, [&](const char* file) {
    return read_whole_file(fmt::format("/proc/{}/{}", pid, file)) ==
           read_whole_file(fmt::format("/proc/{}/{}", status.parent, file));
  });
}

}  // namespace

int find_caller() {
  for (int child = getpid(), pid = getppid();;) {
    if (is_adopted(child, pid)) return 0;
    const ProcessStatus status = process_status(pid);
    const bool is_passing_shell = is_shell(pid) && (is_fork(pid, status) || ends_with_this_command(pid));
    if (status.parent <= 0 || !(is_passing_shell || has_word("timeout time sudo xargs", status.name)))
      return pid;
    child = std::exchange(pid, status.parent);
  }
}

}  // namespace gpushim::cli
