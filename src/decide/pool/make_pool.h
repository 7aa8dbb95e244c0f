// Makes the pool, from a list or from the whole machine.
#pragma once

#include "model/evidence.h"
#include "model/vendor.h"

namespace gpushim {

// A list that a program has written over its assignment.
struct WrittenList {
  string_view variable;
  string_view text;
  string_view typed;  // the variable's value, from which a vendor may have worked the text out
  // It is obeyed if it names nothing but these GPUs, and otherwise overruled. Empty under the view `rank`,
  // where every list is obeyed within the pool.
  string_view allowed;
};

// Where a pool comes from.
struct PoolQuery {
  VisibleList list = {};               // with no text, the pool is the whole machine
  string_view devices = {};            // --devices, if it is still to be applied
  bool devices_may_be_absent = false;  // from the pool, as long as one of them is there
  std::optional<WrittenList> written = {};
  bool for_lease = false;
  // With no list, the pool is only the part of the machine that was allocated.
  bool keeps_to_allocation = false;
  string_view identity_needed_by = {};  // the setting that must know which GPU each entry is
};

Needs needs_of(const PoolQuery& query, const Context& context, const Evidence& evidence);
// The pool points into `machine`'s GPUs.
Pool make_pool(Arena& arena, const Context& context, const PoolQuery& query, const Machine& machine);
// Reads a list as the driver would.
Pool read_list(Arena& arena, const Vendor& vendor, const VisibleList& visible, const Machine& machine);

}  // namespace gpushim
