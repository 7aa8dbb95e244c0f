#include "node/vendor_readers.h"

#include <unistd.h>

#include "base/sys.h"
#include "known/saved_text.h"
#include "known/vendors/amd.h"
#include "known/vendors/nvidia.h"
#include "known/vendors/table.h"
#include "model/saved_assignment.h"
#include "node/amd/discovery.h"
#include "node/amd/reader.h"
#include "node/nvidia/discovery.h"
#include "node/nvidia/reader.h"

namespace gpushim {
namespace {

struct Row {
  const Vendor* vendor;
  VendorReader* (*make_reader)(Arena&);
};

constexpr Row kRows[] = {
    {&nvidia::kVendor, nvidia::make_reader},
    {&amd::kVendor, amd::make_reader},
};

// Before any driver has started, only the saved assignment or the user's lists can tell.
bool is_meant_for_amd(Arena& arena, const Context& context) {
  if (const std::optional<SavedAssignment> saved = parse_saved(arena, context.saved))
    return saved->vendor_tag == amd::kVendor.saved_tag;
  const Environment& environment = context.environment;
  return (environment.has(amd::kRocrList) || environment.has(amd::kHipList)) &&
         !environment.has(nvidia::kVisibleDevices);
}

}  // namespace

void choose_vendor(Arena& arena, Context& context, const Vendor* driver) {
  context.vendor = &default_vendor();
  const amd::Listing listing = amd::list_gpus(arena, context.root());
  if (listing.is_empty()) return;
  if (sys::access(arena.concat(context.root(), "/proc/driver/nvidia").data(), F_OK) == 0) {
    if (!listing.has_compute_card) return;
    context.has_both_vendors = !discover_gpus(arena, context.root(), false).cards.empty();
  }
  context.listed_gpus = listing.gpus;
  if (!context.has_both_vendors || (driver == nullptr && is_meant_for_amd(arena, context)))
    driver = &amd::kVendor;
  if (driver != nullptr) context.vendor = driver;
}

VendorReader* make_reader(Arena& arena, const Vendor& vendor) {
  return std::ranges::find(kRows, &vendor, &Row::vendor)->make_reader(arena);
}

}  // namespace gpushim
