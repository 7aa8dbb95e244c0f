// The fifth value of the pipeline: the GPUs that a process may choose from, in order.
#pragma once

#include "base/gpu.h"
#include "model/context.h"
#include "model/outcome.h"
#include "model/visible_list.h"

namespace gpushim {

struct PoolEntry {
  string_view spelling;  // as it goes into the list
  const Gpu* gpu;        // null while the machine is unknown, or only the driver could tell

  bool identified() const { return gpu != nullptr && !gpu->uuid.empty(); }
  // The integer that names it: its spelling, or else nvidia-smi's index. -1 if there is none.
  int number() const {
    return parse_int(spelling).value_or(gpu != nullptr && !gpu->is_mig ? gpu->index : -1);
  }
  // The same in the list that a program finds in its environment.
  int listed_number() const {
    return gpu != nullptr && gpu->kernel_node >= 0 ? gpu->driver_ordinal : number();
  }
};

struct Pool {
  Span<PoolEntry> entries = {};
  string_view spelled = {};
  string_view before_devices = {};  // as it was spelled before --devices narrowed it
  bool needs_pci_order = false;     // gpushim spelled it, with nvidia-smi's indices
  string_view allocated_by = {};    // the variable that has narrowed the whole machine to this
  bool is_written = false;          // the program chose these entries
  bool is_overruled = false;        // it chose others, and the warning says so
  Diagnostic warning = {};
  std::optional<Stop> stop = {};

  int size() const { return count_of(entries); }
  const PoolEntry& operator[](int position) const { return entries[position]; }
  Span<PoolEntry> at(Arena& arena, Span<int> positions) const;
  bool identified() const;
};

// A name for the GPU that needs no UUID, and is the same in every process of the node, whatever each of them
// sees.
string_view name_across_ranks(const PoolEntry& entry);
uint64_t digest_of_gpus(Span<PoolEntry> entries);
// The entries as a list.
string_view spell(Arena& arena, Span<PoolEntry> entries);
Span<int> consecutive_positions(Arena& arena, int first, int count);

// What a value of --devices names.
struct DeviceSelection {
  Span<int> positions;  // in the value's order
  string_view unknown;  // the first item that names no GPU of the pool, or several
};
DeviceSelection select_devices(Arena& arena, const Pool& pool, string_view devices,
                               bool may_be_absent = false);
bool is_among_devices(const PoolEntry& entry, string_view devices);

}  // namespace gpushim
