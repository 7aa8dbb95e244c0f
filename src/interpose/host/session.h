// The library's life in its host: the three steps of binding, which docs/architecture.md describes. A
// vendor's hooks call these, and turn the answers into their driver's own.
#pragma once

#include "decide/graphics_gpus.h"
#include "interpose/host/snapshot.h"

namespace gpushim::session {

// A vendor's driver in this process, as one of its hooks has found it.
class HookedDriver {
 public:
  virtual const Vendor& vendor() const = 0;
  virtual bool is_running() const = 0;
  // Called before start(), unless the hook is only passing the call on.
  virtual void prepare(Arena& /*arena*/, const Binding& /*binding*/) {}
  // Makes the call that the hook stands in front of, which starts the driver unless it is running.
  virtual DriverAnswer::State start() = 0;
  // What a running driver shows. Nothing if it does not say.
  virtual std::optional<Span<ShownDevice>> list_devices(Arena& arena) const = 0;

 protected:
  ~HookedDriver() = default;
};

Program host_program(Arena& arena);

// Step 1, ahead of its time, for a rank whose CPUs matter. Other libraries' constructors size their thread
// pools by those, and OpenMP's even pins the process. It may be called many times.
void before_constructors();
// Step 1. `arguments` is null where the C library does not pass them to constructors.
void at_load(const char* const* arguments);
// Step 2, without the driver: gpushim_bind.
void bind_now();
// Step 2, in a driver that has got past the other hooks and is about to read its list. False if the process
// is refused, so that the driver must be shown no GPU.
bool bind_inside_driver();
// Step 2. Unless it is a failure, driver.start() has been called, and the program gets the driver's own
// answer.
Outcome bind_and_start(HookedDriver& driver);
// Step 2 for a graphics driver that lists these devices. It takes no new lease, and starts no CUDA.
const GraphicsGpus& bind_for_graphics(Span<Uuid> devices);
// Step 3: how to show a driver that may have been started without gpushim seeing it. It never starts one.
Agreement settle_agreement(HookedDriver& driver);
// Once that has said `filtered`: the driver's numbers of the GPUs to show.
Span<int> presented_ordinals();

}  // namespace gpushim::session
