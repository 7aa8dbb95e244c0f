// The names of users.
#pragma once

#include <sys/types.h>

#include "base/arena.h"

namespace gpushim {

// Empty if it is unknown. It reads only /etc/passwd, because the full user database loads libraries and may
// hang on the network, unless the program has supplied a better way.
string_view user_name(Arena& arena, uid_t uid);
void use_user_database(string_view (*look_up)(Arena&, uid_t));

}  // namespace gpushim
