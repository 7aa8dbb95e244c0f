#include "interpose/amd/ray_train.h"

#include "base/sys.h"
#include "bind/environ.h"
#include "interpose/host/python.h"
#include "known/launchers/ray.h"
#include "known/vendors/amd.h"
#include "node/vendor_readers.h"

namespace gpushim::amd {
namespace {

void copy_list_for_rank(string_view name, string_view /*value*/) {
  const Environment environment = current_environment();
  if (name != kLocalRank || !environment.has(kHipList)) return;
  sys::Scratch arena;
  const Change copy{kCudaList, arena.concat(environment[kHipList])};
  if (write_environment(arena, {&copy, 1}, false)) python::update_environ();
}

}  // namespace

void help_ray_train() {
  Context context{.environment = current_environment()};
  if (!ray::is_worker(context.environment)) return;
  sys::Scratch arena;
  choose_vendor(arena, context);
  if (context.vendor == &kVendor && !ray::widens_lists(context) && !ray::leaves_choice_to_program(context))
    python::listen_from_start(copy_list_for_rank);
}

}  // namespace gpushim::amd
