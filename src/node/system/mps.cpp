#include "node/system/mps.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/sys.h"

namespace gpushim {

// A daemon leaves its socket behind however it ends. Connecting with the wrong type of socket tells the two
// apart: Linux answers EPROTOTYPE if someone listens, and ECONNREFUSED if not.
bool has_mps_daemon(Arena& arena, string_view directory) {
  const string_view path = arena.concat(directory, "/control");
  struct stat status {};
  if (sys::call(SYS_newfstatat, AT_FDCWD, path.data(), &status, 0) != 0) return false;
  sockaddr_un address{AF_UNIX, {}};
  // Very old daemons have a named pipe.
  if (!S_ISSOCK(status.st_mode) || path.size() >= sizeof address.sun_path) return true;
  std::ranges::copy(path, address.sun_path);
  const sys::Fd probe(sys::call(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return sys::call(SYS_connect, probe.get(), &address, sizeof address) != -ECONNREFUSED;
}

}  // namespace gpushim
