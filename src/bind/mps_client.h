// Makes a process the client of an MPS daemon, on the GPUs that it was assigned.
//
// A daemon numbers its GPUs in its own way, so its clients need UUIDs. But programs expect the
// numbers that the process has been given. So the UUIDs are in the list only while the driver starts.
//
// Under --mps the daemon is the job's own. Its first client on a node starts it, through a keeper that
// commands/jobs/mps_keeper.cpp has. Every client holds a lock until it ends, however that happens, and the
// keeper stops the daemon when no lock is left.
#pragma once

#include "base/sys.h"
#include "decide/bind_loop.h"

namespace gpushim {

// It does nothing for a process that needs neither. It uses the dynamic loader, and may wait for a daemon.
class MpsClient {
 public:
  // Call it just before the driver starts. If there can be no daemon, it says so, and the process goes on.
  MpsClient(Arena& arena, const Binding& binding);

  // Then one of these. The first puts the variables back.
  void finish(bool has_driver_started);
  // For a driver that will start out of gpushim's sight, perhaps after an exec.
  void leave_to_program();

 private:
  bool join_own_daemon();
  long hold_directory();
  string_view start_daemon(string_view gpus) const;
  bool go_without(string_view cause, string_view remedy) const;

  Arena& arena_;
  const Binding& binding_;
  string_view directory_;  // of the job's own daemon
  sys::Fd clients_;
  List<Change> lent_;
  List<Change> before_;
};

}  // namespace gpushim
