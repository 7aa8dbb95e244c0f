// Keeps what outlives a command from ending with its user's login, where systemd would end it.
#pragma once

#include "model/settings.h"

namespace gpushim::cli {

// Moves this process, and so its later children, to a scope of the user's own systemd if that outlasts the
// login and the present one does not. Where neither does, it warns that `what` will end.
void outlast_logout(string_view what, const Settings& settings);

}  // namespace gpushim::cli
