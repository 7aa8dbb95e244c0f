#include "interpose/host/late_list.h"

#include "base/catalogue.h"
#include "base/print.h"
#include "bind/environ.h"
#include "interpose/host/guards.h"
#include "interpose/host/python.h"
#include "interpose/host/snapshot.h"
#include "known/launchers/ray.h"
#include "model/vendor.h"

namespace gpushim::late_list {
namespace {

using session::snapshot;

// Whether a program that wrote this list, and then uses its device 0, is on the GPU that it meant.
bool starts_with_own_gpu(string_view list) {
  const string_view visible = snapshot().list;
  const string_view first = trim(first_entries(list, 1));
  string_view uuids = snapshot().uuids;
  return first == first_entries(visible, 1) || (first == "0" && position_in(visible, "0") < 0) ||
         (first.size() > 4 && has_prefix(take_until(uuids, '\0'), first));
}

void report(string_view list) {
  static uint64_t reported = 0;
  const session::Lock lock;
  const Environment environment = current_environment();
  const bool is_rays = ray::is_worker(environment);
  if (!snapshot().minds_late_list || hides_all_gpus(list) || list == snapshot().list) return;
  // gpushim.lease() takes the saved assignment away before it puts the earlier list back.
  if (!is_rays && (starts_with_own_gpu(list) || !environment.has(kAssignmentVariable))) return;
  // Ray's every choice is another task on the wrong GPU. A program may write many lists for its children.
  const uint64_t occasion = is_rays ? hash_text(list) : 1;
  if (std::exchange(reported, occasion) == occasion) return;
  sys::Scratch arena;
  print_diagnostic(diagnose(arena, is_rays ? msg::kRayWorkerReused : msg::kListChangedTooLate,
                            {snapshot().vendor->list_variable, list, snapshot().visible}));
}

void on_python_change(string_view name, string_view value) {
  if (!snapshot().minds_late_list) return;
  if (name == snapshot().vendor->list_variable) return report(value);
  static bool has_warned = false;  // the GIL guards it
  sys::Scratch arena;
  const Diagnostic warning = ray::check_new_variable(
      arena, {.environment = current_environment(), .vendor = snapshot().vendor}, name);
  if (warning && !std::exchange(has_warned, true)) print_diagnostic(warning);
}

}  // namespace

void watch() {
  if (snapshot().minds_late_list) python::listen_for_variables(on_python_change);
}

void check() {
  if (snapshot().minds_late_list) report(current_environment()[snapshot().vendor->list_variable]);
}

}  // namespace gpushim::late_list
