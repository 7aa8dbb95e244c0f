#include "exec/user_database.h"

#include <pwd.h>

#include "base/sys.h"
#include "node/system/user_names.h"

namespace gpushim::cli {
namespace {

struct User {
  uid_t uid;
  string_view name;
};

// A lookup may go over the network, and a queue has thousands of waiters but few users.
constinit Arena lasting(sys::map_pages);
List<User> known(lasting);

}  // namespace

string_view look_up_user(uid_t uid) {
  for (const User& user : known) {
    if (user.uid == uid) return user.name;
  }
  const passwd* user = getpwuid(uid);
  const string_view name = user != nullptr ? lasting.concat(user->pw_name) : "";
  known.push({uid, name});
  return name;
}

void use_full_user_database() {
  use_user_database([](Arena& /*arena*/, uid_t uid) { return look_up_user(uid); });
}

}  // namespace gpushim::cli
