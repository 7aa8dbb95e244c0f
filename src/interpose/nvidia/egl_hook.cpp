#include "interpose/nvidia/egl_hook.h"

#include <atomic>

#include "base/sys.h"
#include "bind/environ.h"
#include "interpose/host/rank_reports.h"
#include "interpose/host/real_dlsym.h"
#include "interpose/host/rendering.h"
#include "interpose/host/session.h"
#include "node/nvidia/graphics.h"

namespace gpushim::egl {
namespace {

std::atomic<VendorMain> drivers_main;
std::atomic<GetProcAddress> drivers_proc_address;
std::atomic<GetPlatformDisplay> drivers_platform_display;

struct OwnDevices {
  Devices all;
  Span<int> own;     // indexes into `all`
  Span<int> listed;  // the same, for each place in the program's list
};

// The list keeps its length, so that any index works, such as one that was taken from CUDA's list. An own GPU
// has the place that it has in CUDA, and the other places repeat the own GPUs. Other ranks' GPUs are left out
// even under the view `rank`, because many programs take the first device, and so does Vulkan's driver for a
// context of its own.
std::optional<OwnDevices> own_devices(Arena& arena) {
  const Devices all = list_devices(arena, drivers_proc_address);
  const GraphicsGpus& gpus = session::bind_for_graphics(all.uuids);
  if (!needs_narrowing(gpus, all.uuids)) return {};
  rendering::report_missing(gpus, all.uuids, "EGL");
  const Span<int> shown = find_devices(arena, gpus, all.uuids);
  List<int> own(arena);
  for (const int index : shown) {
    if (index >= 0 && contains(gpus.own, all.uuids[index])) own.push(index);
  }
  List<int> listed(arena);
  for (size_t place = 0; !own.empty() && place < all.handles.size(); ++place) {
    const bool is_own = place < shown.size() && contains(own, shown[place]);
    listed.push(is_own ? shown[place] : own[place % own.size()]);
  }
  return OwnDevices{all, own, listed};
}

Boolean query_devices(int32_t room, Device* out, int32_t* count) {
  sys::Scratch arena;
  const bool is_valid = count != nullptr && (out == nullptr || room > 0);
  const std::optional<OwnDevices> devices = is_valid ? own_devices(arena) : std::nullopt;
  if (!devices)
    return reinterpret_cast<QueryDevices>(drivers_proc_address.load()("eglQueryDevicesEXT"))(room, out,
                                                                                             count);
  *count = out == nullptr ? count_of(devices->listed) : std::min(room, count_of(devices->listed));
  for (int i = 0; out != nullptr && i < *count; ++i) out[i] = devices->all.handles[devices->listed[i]];
  return 1;
}

// The device that the program names, if it names one.
Device device_of(unsigned platform, void* native, const Attribute* attributes) {
  for (; attributes != nullptr && *attributes != kNone; attributes += 2) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (*attributes == kDeviceAttribute) return reinterpret_cast<Device>(attributes[1]);
  }
  return platform == kPlatformDevice ? native : nullptr;
}

// The driver takes the default display for X11's whenever DISPLAY is set, and otherwise for its first device.
bool is_headless(unsigned platform, void* native) {
  if (platform == kNone) return native == nullptr && !current_environment().find("DISPLAY");
  return platform == kPlatformSurfaceless || (platform == kPlatformDevice && native != nullptr);
}

// A program may name a device that it listed before it was bound, or before it forked.
Display get_platform_display(unsigned platform, void* native, const Attribute* attributes) {
  const GetPlatformDisplay next = drivers_platform_display;
  sys::Scratch arena;
  const std::optional<OwnDevices> devices = is_headless(platform, native) ? own_devices(arena) : std::nullopt;
  if (!devices) return next(platform, native, attributes);
  Device named = device_of(platform, native, attributes);
  const int index = index_of(devices->all.handles, named);
  if (named != nullptr && index < 0) return next(platform, native, attributes);
  if (devices->own.empty()) return nullptr;
  const int chosen = contains(devices->own, index) ? index : devices->own[0];
  rank_reports::note_rendering(devices->all.uuids[chosen]);
  if (chosen == index) return next(platform, native, attributes);
  return next(kPlatformDevice, devices->all.handles[chosen], named == native ? attributes : nullptr);
}

void* get_proc_address(const char* name) {
  void* const found = drivers_proc_address.load()(name);
  return found != nullptr && string_view(name) == "eglQueryDevicesEXT"
             ? reinterpret_cast<void*>(query_devices)
             : found;
}

Boolean vendor_main(uint32_t version, const void* exports, void* vendor, VendorFunctions* functions) {
  const Boolean result = drivers_main.load()(version, exports, vendor, functions);
  // Another major version may have another table.
  if (result == 0 || version >> 16 != 0) return result;
  drivers_proc_address = std::exchange(functions->get_proc_address, get_proc_address);
  drivers_platform_display = std::exchange(functions->get_platform_display, get_platform_display);
  return result;
}

}  // namespace

void* substitute(void* found) {
  if (!has_prefix(library_name(found), "libEGL_nvidia.so")) return found;
  drivers_main = reinterpret_cast<VendorMain>(found);
  return reinterpret_cast<void*>(vendor_main);
}

}  // namespace gpushim::egl
