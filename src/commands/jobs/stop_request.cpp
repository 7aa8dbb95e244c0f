#include "commands/jobs/stop_request.h"

#include <csignal>

#include "commands/common/people.h"
#include "node/system/process.h"

namespace gpushim::cli {

std::string StopRequest::describe() const {
  switch (kind) {
    case none: return "cancelled";
    case signal: return "cancelled by a SIGTERM from " + user_name(user);
    case system: return "ended by a shutdown or a logout";
    case outer_job: return "ended with the job that started it";
    default: return "cancelled by " + user_name(user);
  }
}

StopRequest read_stop_request(int code, int sender, uid_t user, uint64_t value) {
  const uint64_t kind = value >> 32;
  if (code == SI_QUEUE && kind > StopRequest::none && kind <= StopRequest::outer_job)
    return {static_cast<StopRequest::Kind>(kind), static_cast<uid_t>(value)};
  // A sender outside the PID namespace has no pid here. That is how a container is stopped.
  const bool is_system =
      sender <= 1 || has_word("systemd killall5 elogind slurmstepd", process_status(sender).name);
  return {is_system ? StopRequest::system : StopRequest::signal, user};
}

void send_stop_request(int supervisor, const StopRequest& request) {
  const uint64_t value = uint64_t{request.kind} << 32 | request.user;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  sigqueue(supervisor, SIGTERM, {.sival_ptr = reinterpret_cast<void*>(value)});
  kill(supervisor, SIGCONT);
}

}  // namespace gpushim::cli
