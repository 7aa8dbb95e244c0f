#include "node/system/user_names.h"

#include "base/sys.h"

namespace gpushim {
namespace {

string_view find_in_password_file(Arena& arena, uid_t uid) {
  constexpr size_t kLongestFile = 4 << 20;
  for (string_view lines = sys::read_file(arena, "/etc/passwd", kLongestFile); !lines.empty();) {
    string_view fields = take_until(lines, '\n');
    const string_view name = take_until(fields, ':');
    take_until(fields, ':');
    if (parse_number(take_until(fields, ':')) == uid) return name;
  }
  return {};
}

string_view (*find_user)(Arena&, uid_t) = find_in_password_file;

}  // namespace

string_view user_name(Arena& arena, uid_t uid) { return find_user(arena, uid); }

void use_user_database(string_view (*look_up)(Arena&, uid_t)) { find_user = look_up; }

}  // namespace gpushim
