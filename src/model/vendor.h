// What gpushim knows of a maker of GPUs. Each is one row of known/vendors/table.cpp. Other code asks a row's
// fields and functions, and names no vendor's variable or library.
//
// What needs system calls is in the layers above: node/vendor_readers.h has a vendor's discovery and its
// monitor, and a folder of src/interpose has its hooks.
#pragma once

#include "model/pool.h"

namespace gpushim {

// Which GPU one entry of a list is, to the driver.
struct EntryReading {
  std::optional<PoolEntry> entry = {};  // nothing where the driver stops reading the list
  string_view fault = {};               // why it stops, or else what it ignores; follows the entry's text
};

struct SavedAssignment;

// What gpushim has written into the environment that a process inherits.
struct EarlierBinding {
  const SavedAssignment* saved = nullptr;
  bool holds_here = false;
};

struct Vendor {
  string_view name;
  string_view saved_tag;    // follows the version in its saved assignments
  string_view runtime;      // what programs call
  string_view numbered_by;  // the tool whose numbers gpushim uses
  string_view listing_command;
  // gpushim writes lists of its own, and works with the tool's numbers. Otherwise it hands the driver's
  // entries on.
  bool translates_lists;

  // The driver's variables.
  string_view variables;       // all that gpushim writes, with spaces between
  string_view list_variable;   // lists the GPUs that a process sees
  string_view order_variable;  // says how the numbers in that list count
  string_view bus_order;       // the value of that which makes them count along the PCI bus
  string_view mps_variable;    // names the directory of the MPS daemon to use; empty if the vendor has no MPS

  // Other programs' variables for these GPUs.
  string_view container_variable;    // lists the GPUs that a container runtime has given
  string_view ray_opt_out_variable;  // tells Ray not to set the list
  // At 0, these stop Ray Train from widening the list. There are spaces between, and every release reads the
  // first.
  string_view ray_train_variables;
  string_view slurm_share_variable;  // set if Slurm has given the job a part of a GPU
  string_view lsf_variable;          // set if LSF has given the job GPUs

  // Names, with spaces between.
  string_view services;          // programs that serve the whole node; a name may end in *
  string_view profilers;         // programs that start the driver only to list the GPUs
  string_view driver_libraries;  // how the file names begin of the libraries that read the list
  string_view runtime_signs;     // parts of the names of libraries and Python packages that need these GPUs

  string_view core_library;  // how the file name begins of the one that every process on a GPU has loaded

  // The grammar of a list.
  bool (*holds_numbers)(string_view list);
  bool (*names_partitions)(string_view list);  // parts of a card, which only the monitor can list
  // `text` is the entry with its spaces, and `list` the whole list that it is in.
  EntryReading (*read_entry)(Arena&, string_view text, const VisibleList& list, const Machine&);
  // A warning if the driver will refuse to start with this value of `order_variable`.
  Diagnostic (*check_order)(Arena&, Value order);

  VisibleList (*read_variables)(Arena&, const Context&, const EarlierBinding&);
  // Adds the changes after which list_in() gives `list`.
  void (*write_list)(Arena&, const Context&, const VisibleList& list, List<Change>& changes);

  // What the driver would make of the context's environment.
  VisibleList list_in(Arena& arena, const Context& context) const {
    return read_variables(arena, context, {});
  }
  // The list's text, if the driver reads it as numbers. Otherwise empty.
  string_view numbers_in(const VisibleList& list) const {
    return list.text && holds_numbers(*list.text) ? *list.text : "";
  }
};

}  // namespace gpushim
