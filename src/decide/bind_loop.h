// The one way from a process to its GPUs. The library, `exec`, the Slurm plugin and the commands all take it,
// and differ only in the three interfaces that they pass in.
//
// One round makes seven values, each from those before it:
//
//   Context -> Settings -> Plan -> Machine -> Pool -> Assignment -> Effects
//
// A round works from the kernel's listing of the cards, which is quick to read and nearly always right. It
// can find out that it was misled: from the saved assignment, from a lease that meets a broken card, or from
// the driver once that has started. What it has learnt is Evidence, and the next round begins afresh with
// that. A round that learns nothing is the last. On a healthy node that is the first.
#pragma once

#include "decide/check/driver_check.h"
#include "decide/choose/leases.h"

namespace gpushim {

// What the last round came to.
struct Binding {
  Facts facts = {};
  Assignment assignment = {};
  Effects effects = {};
  DriverCheck check = {};
};

// The process that is being bound. By default it is only looked at, which is how `explain` makes a dry run.
class Process {
 public:
  // Called for every round, because an earlier one may have changed the environment.
  virtual Context observe(Arena& arena) = 0;

  // Everything that changes the process happens between these two, and nothing there uses the dynamic loader.
  virtual void begin_change(const Facts& /*facts*/) {}
  virtual void end_change(const Facts& /*facts*/) {}
  // Whether another thread has bound the process since observe(), so that the round is out of date.
  virtual bool is_overtaken() const { return false; }
  // Whether a signal has ended another thread's wait for a lease since then. This one gives up with it.
  virtual bool is_interrupted() const { return false; }
  // Called for a refusal too. Returns false when there is no memory.
  virtual bool apply(Arena& /*arena*/, const Binding& /*binding*/) { return true; }

  // Called after end_change(), unless the process was refused.
  virtual DriverAnswer start_driver(Arena& /*arena*/, const Binding& /*binding*/) { return {}; }

 protected:
  ~Process() = default;
};

// A process that has been observed already, and is never changed.
class DryRun final : public Process {
 public:
  explicit DryRun(const Context& context) : context_(context) {}
  Context observe(Arena& /*arena*/) override { return context_; }

 private:
  const Context& context_;
};

// The result is in `arena`, because the host's stack may be small. It is null when memory has run out. A
// refusal is the caller's to print.
const Binding* bind(Arena& arena, Process& process, MachineReader& machine, Leases& leases);

}  // namespace gpushim
