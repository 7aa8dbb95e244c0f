// The steps by which a process becomes the command of `exec` or `run`. A supervisor forks between them.
#pragma once

#include "bind/directory_leases.h"
#include "decide/bind_loop.h"
#include "exec/exec.h"
#include "exec/outer_job.h"
#include "exec/target.h"
#include "lease/files/directory.h"
#include "node/node_reader.h"

namespace gpushim::cli {

// A step that fails has said why, and returns an exit status other than 0.
class Startup {
 public:
  // With `sizes_job`, the lease is as large as a launcher's command line asks.
  Startup(Arena& arena, char** command, bool sizes_job)
      : arena_(arena), command_(command), sizes_job_(sizes_job), node_(arena) {}

  // A command that cannot run, or a missing library, is reported here, and not after a wait for a lease.
  int check();
  // Gives this process the command's GPUs and variables. Nothing if that takes more than its abilities.
  std::optional<int> bind(Abilities abilities, const Supervision& supervision = {});
  // What bind() would refuse however long it waited. It changes nothing.
  int check_request();
  // For a supervisor, which stays and forks. become() needs no such step, because exec ends the session.
  void close_monitor() { node_.close(); }
  // Returns only if it fails.
  int become() const;

  char** command() const { return command_; }
  // Null until bind() has come to an answer.
  const Binding* binding() const { return binding_; }

 private:
  Context observe_command(Abilities abilities) const;
  std::optional<int> run_loop(const Context& context, const Supervision& supervision);

  Arena& arena_;
  char** command_;
  bool sizes_job_;
  NodeReader node_;
  Path program_;
  Target target_;
  Span<Change> preload_;
  // Read before the wait for a lease, because the GPU stands idle afterwards. A supervisor's child has its
  // own.
  ProcessIdentity self_;
  const Binding* binding_ = nullptr;
};

}  // namespace gpushim::cli
