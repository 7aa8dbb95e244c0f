#include "commands/common/logout.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/print.h"
#include "commands/common/child.h"
#include "commands/common/people.h"
#include "commands/common/system_files.h"

namespace gpushim::cli {
namespace {

std::string own_cgroups() { return read_whole_file("/proc/self/cgroup"); }

bool is_in_own_scope() { return has_part(own_cgroups(), "/gpushim-"); }

// Each answer is a line, such as `b true` or `as 1 "root"`. With neither list, logind spares only root.
bool logind_kills(const std::string& user) {
  const std::string answers =
      output_of({"busctl", "get-property", "org.freedesktop.login1", "/org/freedesktop/login1",
                 "org.freedesktop.login1.Manager", "KillUserProcesses", "KillOnlyUsers", "KillExcludeUsers"})
          .value_or("");
  string_view rest = answers;
  const bool kills_all = take_until(rest, '\n') == "b true";
  const string_view only = take_until(rest, '\n');
  const string_view spared = take_until(rest, '\n');
  const std::string quoted = '"' + user + '"';
  if (has_part(spared, "\"") ? has_part(spared, quoted) : sys::uid() == 0) return false;
  return has_part(only, "\"") ? has_part(only, quoted) : kills_all;
}

// systemd answers before it has moved the process.
bool move_to_own_scope() {
  const bool is_asked =
      output_of({"busctl", "--user", "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
                 "org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))",
                 fmt::format("gpushim-{:x}.scope", sys::random_id()), "fail", "1", "PIDs", "au", "1",
                 std::to_string(getpid()), "0"})
          .has_value();
  const int64_t deadline = sys::now() + 5 * sys::kSecond;
  while (is_asked && !is_in_own_scope() && sys::now() < deadline) sys::sleep(sys::kMillisecond);
  return is_in_own_scope();
}

}  // namespace

void outlast_logout(string_view what, const Settings& settings) {
  const std::string cgroups = own_cgroups();
  const std::string slice = fmt::format("/user-{}.slice/", sys::uid());
  if (!has_part(cgroups, slice) || is_in_own_scope()) return;
  const std::string user = user_name(sys::uid());
  // A desktop's terminals run under the user's own systemd, which stops them whatever logind's settings are.
  if (has_part(cgroups, slice + "session-") && !logind_kills(user)) return;
  const bool lingers = access(("/var/lib/systemd/linger/" + user).c_str(), F_OK) == 0;
  if ((lingers && move_to_own_scope()) || !settings.logs(LogLevel::warn)) return;
  print_line(fmt::format("{} will not survive your logout, at which systemd ends your processes; {}", what,
                         lingers ? "start it under 'systemd-run --user --scope'"
                                 : "run 'loginctl enable-linger' once, and then start it again"));
}

}  // namespace gpushim::cli
