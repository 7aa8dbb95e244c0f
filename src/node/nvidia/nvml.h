// NVML, loaded at run time. Only open() uses the dynamic loader.
#pragma once

#include "base/monitor.h"
#include "node/nvidia/driver.h"

struct nvmlDevice_st;

namespace gpushim {

// From the text that NVML gives. Empty if that is no UUID.
Uuid uuid_of_nvml(string_view text);

// Its owner must close() it.
class Nvml final : public Monitor {
 public:
  // `arena` must outlive it.
  explicit Nvml(Arena& arena) : arena_(arena), handles_(arena) {}
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;

  // Tries once. It takes as long as starting CUDA does, because it opens every GPU.
  // `root` is as in Context. `environment` is for a helper that asks the driver, and must outlive this.
  bool open(string_view root, const Environment& environment = {});
  void close();
  // nvmlInit's result; -1 when there is no library.
  int status() const { return status_; }

  // The cards that the driver counts, or -1. It is quick, where each card's first answer takes milliseconds.
  int count() const;
  // Replaces the machine's list of GPUs, if NVML works, and names the cards that are missing from it.
  void list_gpus(Arena& arena, Machine& machine) const;

  bool is_usable(const Gpu& gpu) const override;
  GpuLoad load(Arena& arena, const Gpu& gpu) const override;
  uint64_t ask_driver_for_memory(const Gpu& gpu) const override;
  std::optional<Span<int>> recently_busy(Arena& arena, const Gpu& gpu) const override;
  DirectLinks links(Arena& arena, const Gpu& gpu) const override;
  bool is_exclusive(const Gpu& gpu) const override;

 private:
  struct Api;
  struct Handle {
    Uuid uuid;
    BusId bus_id;
    nvmlDevice_st* device;
  };

  const Handle* known_handle(const Gpu& gpu) const;
  nvmlDevice_st* handle_of(const Gpu& gpu) const;
  nvmlDevice_st* ask_for_handle(const Gpu& gpu) const;
  Gpu describe_card(nvmlDevice_st* card) const;
  bool is_in_mig_mode(nvmlDevice_st* card) const;
  void add_mig_instances(nvmlDevice_st* card, const Gpu& parent, List<Gpu>& gpus) const;
  void allow_for_system(Arena& arena, const Gpu& gpu, GpuLoad& load) const;
  const Api& api() const { return *api_; }

  Arena& arena_;
  const Api* api_ = nullptr;
  mutable List<Handle> handles_;  // because NVML takes milliseconds each time that it is asked for one
  string_view root_;
  Environment environment_;
  string_view own_library_;
  mutable std::optional<Span<DriversGpu>> drivers_gpus_;
  bool tried_ = false;
  int status_ = -1;
};

}  // namespace gpushim
