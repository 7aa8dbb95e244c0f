// The little that gpushim uses of EGL, of libglvnd's interface to a vendor, and of Vulkan, so that a build
// needs none of their headers. All three keep these values and layouts for good.
#pragma once

#include <cstdint>

#include "base/gpu.h"

namespace gpushim::egl {

using Boolean = unsigned;
using Device = void*;
using Display = void*;
using Attribute = intptr_t;

constexpr unsigned kNone = 0x3038;
constexpr unsigned kPlatformDevice = 0x313F;
constexpr unsigned kPlatformSurfaceless = 0x31DD;
constexpr Attribute kDeviceAttribute = 0x322C;
constexpr int32_t kDeviceUuid = 0x335C;

using GetProcAddress = void* (*)(const char* name);
using GetPlatformDisplay = Display (*)(unsigned platform, void* native, const Attribute* attributes);
using QueryDevices = Boolean (*)(int32_t room, Device* devices, int32_t* count);

// The start of the table that a vendor fills in.
struct VendorFunctions {
  GetPlatformDisplay get_platform_display;
  void* supports_api;
  void* get_vendor_string;
  GetProcAddress get_proc_address;
};
using VendorMain = Boolean (*)(uint32_t version, const void* exports, void* vendor,
                               VendorFunctions* functions);

struct Devices {
  Span<Device> handles;
  Span<Uuid> uuids;  // empty for a device that has none
};
// Neither this nor its twin for Vulkan starts CUDA.
Devices list_devices(Arena& arena, GetProcAddress get);

}  // namespace gpushim::egl

namespace gpushim::vulkan {

using Result = int32_t;
using Instance = void*;
using PhysicalDevice = void*;

constexpr Result kSuccess = 0;
constexpr Result kIncomplete = 5;
constexpr Result kOutOfHostMemory = -1;

// An instance of Vulkan 1.0 needs it to ask for a UUID.
constexpr const char* kPropertiesExtension = "VK_KHR_get_physical_device_properties2";

struct InstanceInfo {
  uint32_t type = 1;
  const void* next = nullptr;
  uint32_t flags = 0;
  const void* application = nullptr;
  uint32_t layer_count = 0;
  const char* const* layers = nullptr;
  uint32_t extension_count = 0;
  const char* const* extensions = nullptr;
};

struct Group {
  uint32_t type = 1000070000;
  void* next = nullptr;
  uint32_t device_count = 0;
  PhysicalDevice devices[32] = {};
  uint32_t allocates_on_subsets = 0;
};

using GetProcAddress = void* (*)(Instance instance, const char* name);
using CreateInstance = Result (*)(const InstanceInfo* info, const void* allocator, Instance* instance);
using CreateDevice = Result (*)(PhysicalDevice device, const void* info, const void* allocator,
                                void* created);
template <typename Item>
using Enumerate = Result (*)(Instance instance, uint32_t* count, Item* items);
using GetProperties = void (*)(PhysicalDevice device, void* properties);

struct Identity {
  Uuid uuid;
  uint64_t bus_address;  // only its order matters
};
Identity identify(GetProperties get, PhysicalDevice device);

struct Devices {
  Result result;
  Span<PhysicalDevice> handles = {};
  Span<Uuid> uuids = {};
  Span<uint64_t> bus_addresses = {};
};
// The instance must have kPropertiesExtension.
Devices list_devices(Arena& arena, GetProcAddress get, Instance instance);

}  // namespace gpushim::vulkan
