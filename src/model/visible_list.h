// The list: the value of the variable that tells the driver which GPUs to show. Here it is only text with
// commas. pool.h says which GPUs it names.
#pragma once

#include "base/diagnostic.h"
#include "model/environment.h"

namespace gpushim {

// A list together with the order that its numbers count in, without which they could mean other GPUs.
struct VisibleList {
  Value text = {};
  bool pci_order = false;
  // These are set where a vendor has worked the text out from several variables.
  string_view variable = {};  // the one that had the last word
  string_view typed = {};     // its value
  Diagnostic fault = {};      // why the driver would show less than they name
  bool names_no_gpu = false;  // then the text is only `typed`
};

// Whether the list hides every GPU on purpose.
bool hides_all_gpus(Value list);
// Whether the entries of `list` are distinct, and all among those of `allowed`, as they are spelled.
bool is_part_of(string_view list, string_view allowed);
string_view first_entries(string_view list, int count);
string_view entry_at(string_view list, int position);
int count_entries(string_view list);
// Where `entry` is in `list`, as it is spelled, or -1.
int position_in(string_view list, string_view entry);
bool has_integer_entries(string_view list);

}  // namespace gpushim
