#include "interpose/nvidia/vulkan_hook.h"

#include <atomic>

#include "base/sys.h"
#include "bind/environ.h"
#include "interpose/host/rank_reports.h"
#include "interpose/host/real_dlsym.h"
#include "interpose/host/rendering.h"
#include "interpose/host/session.h"
#include "node/nvidia/graphics.h"

namespace gpushim::vulkan {
namespace {

// The loader loads and unloads a driver many times.
struct LoadedDriver {
  std::atomic<uint64_t> name;
  std::atomic<bool> is_nvidias;
  std::atomic<GetProcAddress> get;
  // These two are called without an instance to fetch them from.
  std::atomic<CreateDevice> create_device;
  std::atomic<GetProperties> get_properties;
};
// The first two are for NVIDIA's, which has an entry point in each of two libraries.
constexpr int kNvidiaDrivers = 2;
constexpr int kMostDrivers = 24;
LoadedDriver loaded_drivers[kMostDrivers];

// Without the loader's sorting, another maker's devices could come first, and a software renderer among them.
// So those are hidden meanwhile.
std::atomic<bool> keeps_order;
std::atomic<Instance> windowed_instances[16];

// A program that is going to show a window needs the display's GPU.
bool is_for_window(Span<const char*> extensions) {
  const Environment environment = current_environment();
  return std::ranges::any_of(extensions, [&](string_view name) {
    if (name == "VK_KHR_wayland_surface") return environment.has("WAYLAND_DISPLAY");
    return has_word("VK_KHR_xlib_surface VK_KHR_xcb_surface", name) && environment.has("DISPLAY");
  });
}

// Nothing if the driver's own list stands.
std::optional<Span<PhysicalDevice>> shown_devices(Arena& arena, const LoadedDriver& driver,
                                                  Instance instance) {
  if (!driver.is_nvidias) return keeps_order ? std::optional(Span<PhysicalDevice>()) : std::nullopt;
  const Devices all = contains(windowed_instances, instance) ? Devices{kIncomplete}
                                                             : list_devices(arena, driver.get, instance);
  const GraphicsGpus gpus = all.result == kSuccess ? session::bind_for_graphics(all.uuids) : GraphicsGpus();
  if (!needs_narrowing(gpus, all.uuids)) {
    keeps_order = false;
    return {};
  }
  rendering::report_missing(gpus, all.uuids, "Vulkan");
  const Span<int> indexes = find_devices(arena, gpus, all.uuids);
  const auto is_own = [&](int index) { return index >= 0 && contains(gpus.own, all.uuids[index]); };
  List<PhysicalDevice> shown(arena);
  List<uint64_t> addresses(arena);
  // A process that cannot render on its own GPU must not take another rank's for it.
  for (const int index : std::ranges::any_of(indexes, is_own) ? indexes : Span<int>()) {
    if (index < 0) continue;
    shown.push(all.handles[index]);
    addresses.push(all.bus_addresses[index]);
  }
  keeps_order = !std::ranges::is_sorted(addresses);
  return shown;
}

// Vulkan's way with lists: without `out`, only their length is asked for.
template <typename Item, typename Copy>
Result hand_out(Span<Item> items, uint32_t* count, Item* out, Copy copy) {
  *count = out == nullptr ? items.size() : std::min<size_t>(*count, items.size());
  for (uint32_t i = 0; out != nullptr && i < *count; ++i) copy(items[i], out[i]);
  return *count < items.size() ? kIncomplete : kSuccess;
}

Result enumerate_devices(const LoadedDriver& driver, Instance instance, uint32_t* count,
                         PhysicalDevice* out) {
  sys::Scratch arena;
  if (const auto shown = shown_devices(arena, driver, instance))
    return hand_out(*shown, count, out, [](PhysicalDevice from, PhysicalDevice& to) { to = from; });
  return reinterpret_cast<Enumerate<PhysicalDevice>>(
      driver.get.load()(instance, "vkEnumeratePhysicalDevices"))(instance, count, out);
}

// Each group keeps those of its members that are shown, and the groups follow the order of the devices.
Span<Group> narrow_groups(Arena& arena, Span<Group> groups, Span<PhysicalDevice> shown) {
  List<Group> narrowed(arena);
  for (PhysicalDevice device : shown) {
    const auto has_it = [&](const Group& group) {
      return contains(std::span(group.devices, group.device_count), device);
    };
    const auto whole = std::ranges::find_if(groups, has_it);
    if (whole == groups.end() || std::ranges::any_of(narrowed, has_it)) continue;
    Group part;
    for (PhysicalDevice member : shown) {
      if (contains(std::span(whole->devices, whole->device_count), member))
        part.devices[part.device_count++] = member;
    }
    part.allocates_on_subsets = part.device_count > 1 ? whole->allocates_on_subsets : 0;
    narrowed.push(part);
  }
  return narrowed;
}

Result enumerate_groups(const LoadedDriver& driver, const char* name, Instance instance, uint32_t* count,
                        Group* out) {
  const auto next = reinterpret_cast<Enumerate<Group>>(driver.get.load()(instance, name));
  sys::Scratch arena;
  const auto shown = shown_devices(arena, driver, instance);
  if (!shown) return next(instance, count, out);
  uint32_t total = 0;
  if (const Result result = next(instance, &total, nullptr); result < 0) return result;
  List<Group> groups(arena);
  groups.resize(total);
  if (arena.exhausted()) return kOutOfHostMemory;
  if (const Result result = next(instance, &total, groups.begin()); result < 0) return result;
  return hand_out(narrow_groups(arena, groups, *shown), count, out, [](Group from, Group& to) {
    from.next = to.next;
    to = from;
  });
}

Result create_instance(LoadedDriver& driver, const InstanceInfo& asked, const void* allocator,
                       Instance* out) {
  sys::Scratch arena;
  List<const char*> extensions(arena, {asked.extensions, asked.extension_count});
  if (!contains(extensions, string_view(kPropertiesExtension))) extensions.push(kPropertiesExtension);
  if (arena.exhausted()) return kOutOfHostMemory;
  InstanceInfo info = asked;
  info.extension_count = extensions.size();
  info.extensions = extensions.begin();
  const GetProcAddress get = driver.get;
  const Result result =
      reinterpret_cast<CreateInstance>(get(nullptr, "vkCreateInstance"))(&info, allocator, out);
  const bool is_windowed = is_for_window(extensions);
  if (result != kSuccess) {
    if (!is_windowed) rendering::report_missing(session::bind_for_graphics({}), {}, "Vulkan");
    return result;
  }
  driver.get_properties = reinterpret_cast<GetProperties>(get(*out, "vkGetPhysicalDeviceProperties2KHR"));
  // An instance that has been destroyed may have had the same handle.
  for (std::atomic<Instance>& slot : windowed_instances) {
    Instance same = *out;
    slot.compare_exchange_strong(same, nullptr);
  }
  static std::atomic<unsigned> next_slot;
  if (is_windowed) windowed_instances[next_slot++ % std::size(windowed_instances)] = *out;
  // The other drivers may be asked for their devices first, so `keeps_order` must be known by then.
  shown_devices(arena, driver, *out);
  return result;
}

Result create_device(const LoadedDriver& driver, PhysicalDevice device, const void* info,
                     const void* allocator, void* out) {
  const Result result = driver.create_device.load()(device, info, allocator, out);
  if (result == kSuccess) rank_reports::note_rendering(identify(driver.get_properties, device).uuid);
  return result;
}

// A function's address is all that tells one driver's hooks from another's.
template <int kSlot>
void* get_instance_proc_address(Instance instance, const char* text) {
  static constexpr LoadedDriver& kDriver = loaded_drivers[kSlot];
  static constexpr const char* kGroups = "vkEnumeratePhysicalDeviceGroups";
  static constexpr const char* kOlderGroups = "vkEnumeratePhysicalDeviceGroupsKHR";
  const auto hook = [](auto function) { return reinterpret_cast<void*>(+function); };
  void* const found = kDriver.get.load()(instance, text);
  if (found == nullptr) return found;
  const string_view name = text;
  if (name == "vkEnumeratePhysicalDevices")
    return hook([](Instance of, uint32_t* count, PhysicalDevice* out) {
      return enumerate_devices(kDriver, of, count, out);
    });
  if (name == kGroups)
    return hook([](Instance of, uint32_t* count, Group* out) {
      return enumerate_groups(kDriver, kGroups, of, count, out);
    });
  if (name == kOlderGroups)
    return hook([](Instance of, uint32_t* count, Group* out) {
      return enumerate_groups(kDriver, kOlderGroups, of, count, out);
    });
  if constexpr (kSlot < kNvidiaDrivers) {
    if (name == "vkCreateInstance")
      return hook([](const InstanceInfo* info, const void* allocator, Instance* out) {
        return create_instance(kDriver, *info, allocator, out);
      });
    if (name == "vkCreateDevice") {
      kDriver.create_device = reinterpret_cast<CreateDevice>(found);
      return hook([](PhysicalDevice device, const void* info, const void* allocator, void* out) {
        return create_device(kDriver, device, info, allocator, out);
      });
    }
  }
  return found;
}

// Not a table, which every process would have to relocate as it starts.
template <int kSlot = 0>
GetProcAddress entry_point_for(int slot) {
  if constexpr (kSlot + 1 < kMostDrivers) {
    if (slot != kSlot) return entry_point_for<kSlot + 1>(slot);
  }
  return get_instance_proc_address<kSlot>;
}

}  // namespace

void* substitute(void* found) {
  string_view library = library_name(found);
  const string_view stem = take_until(library, '.');
  const bool is_nvidias = has_word("libGLX_nvidia libEGL_nvidia", stem);
  // NVIDIA's must never run out of slots, so they are known by name. Others may come in several copies.
  const uint64_t name = is_nvidias ? hash_text(stem) : reinterpret_cast<uintptr_t>(found);
  for (int slot = is_nvidias ? 0 : kNvidiaDrivers; slot < kMostDrivers; ++slot) {
    LoadedDriver& driver = loaded_drivers[slot];
    if (uint64_t now = 0; !driver.name.compare_exchange_strong(now, name) && now != name) continue;
    driver.is_nvidias = is_nvidias;
    driver.get = reinterpret_cast<GetProcAddress>(found);
    return reinterpret_cast<void*>(entry_point_for(slot));
  }
  return found;
}

bool should_stop_sorting(const char* variable) {
  return keeps_order.load(std::memory_order_relaxed) && string_view(variable) == "VK_LOADER_DISABLE_SELECT";
}

}  // namespace gpushim::vulkan
