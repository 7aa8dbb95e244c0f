// Why a detached job's supervisor is told to end its job. The request travels with a SIGTERM.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

namespace gpushim::cli {

struct StopRequest {
  enum Kind : uint32_t {
    none,
    cancel,
    cancel_if_waiting,
    signal,     // a plain SIGTERM
    system,     // one from the service manager, at a shutdown or a logout
    outer_job,  // the job inside whose lease it runs is being ended
  };
  Kind kind = none;
  uid_t user = 0;

  explicit operator bool() const { return kind != none; }
  // "cancelled by root"
  std::string describe() const;
};

// From what the kernel tells of a SIGTERM. It may be called in a signal handler.
StopRequest read_stop_request(int code, int sender, uid_t user, uint64_t value);
// A stopped supervisor is continued, so that it can act.
void send_stop_request(int supervisor, const StopRequest& request);

}  // namespace gpushim::cli
