// The system's whole database of users, which only a dynamically linked program can ask.
#pragma once

#include <sys/types.h>

#include "base/text.h"

namespace gpushim::cli {

// Empty if it is unknown.
string_view look_up_user(uid_t uid);
// Lets messages about leases name the users of a directory service too.
void use_full_user_database();

}  // namespace gpushim::cli
