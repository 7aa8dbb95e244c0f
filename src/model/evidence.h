// What earlier rounds of a binding have learnt. bind_loop.h explains the rounds.
#pragma once

#include <optional>

namespace gpushim {

// A field only ever changes once, away from its default. That is what bounds the number of rounds.
struct Evidence {
  // The kernel's listing may have a card that the driver skips, so the monitor must be asked about each.
  bool listing_is_doubted = false;
  // The inherited saved assignment was made from a listing that has proved wrong, so its rank is placed
  // again.
  bool saved_is_outdated = false;
  // The lease directory has claims, which a launch can keep off only if it knows its GPUs' UUIDs.
  bool launch_needs_identity = false;
  // The inherited lease is live here; the host was renamed.
  bool lease_is_here = false;
  // How many devices the driver showed when an earlier round started it. With 0 it has not started, and will
  // read the list again. With more, the process can no longer be given other GPUs.
  std::optional<int> devices_shown = {};

  bool driver_is_running() const { return devices_shown > 0; }
  bool operator==(const Evidence&) const = default;
};

}  // namespace gpushim
