#include "node/nvidia/graphics.h"

namespace gpushim {

egl::Devices egl::list_devices(Arena& arena, GetProcAddress get) {
  using QueryBinary = Boolean (*)(Device, int32_t name, int32_t room, void* value, int32_t* size);
  const auto query = reinterpret_cast<QueryDevices>(get("eglQueryDevicesEXT"));
  const auto query_binary = reinterpret_cast<QueryBinary>(get("eglQueryDeviceBinaryEXT"));
  List<Device> handles(arena);
  handles.resize(kMaxGpus);
  int32_t count = 0;
  if (query == nullptr || handles.empty() || query(count_of(handles), handles.begin(), &count) == 0)
    return {};
  handles.resize(count);
  List<Uuid> uuids(arena);
  for (Device device : handles) {
    char bytes[16] = {};
    int32_t size = 0;
    const bool has_uuid =
        query_binary != nullptr && query_binary(device, kDeviceUuid, sizeof bytes, bytes, &size) != 0;
    uuids.push(has_uuid ? uuid_from_bytes(bytes) : Uuid());
  }
  return arena.exhausted() ? Devices() : Devices{handles, uuids};
}

vulkan::Identity vulkan::identify(GetProperties get, PhysicalDevice device) {
  struct {
    uint32_t type = 1000212000;
    void* next = nullptr;
    uint32_t address[4] = {};  // domain, bus, device and function
  } pci;
  struct {
    uint32_t type = 1000071004;
    void* next;
    char uuid[16] = {};
    char rest[32] = {};
  } ids{.next = &pci};
  struct {
    uint32_t type = 1000059001;
    void* next;
    char rest[824] = {};
  } properties{.next = &ids};
  if (get == nullptr) return {};
  get(device, &properties);
  uint64_t address = 0;
  for (const uint32_t part : pci.address) address = address << 8 | part;
  return {uuid_from_bytes(ids.uuid), address};
}

vulkan::Devices vulkan::list_devices(Arena& arena, GetProcAddress get, Instance instance) {
  const auto enumerate =
      reinterpret_cast<Enumerate<PhysicalDevice>>(get(instance, "vkEnumeratePhysicalDevices"));
  const auto properties = reinterpret_cast<GetProperties>(get(instance, "vkGetPhysicalDeviceProperties2KHR"));
  List<PhysicalDevice> handles(arena);
  handles.resize(kMaxGpus);
  uint32_t count = handles.size();
  const Result result = handles.empty() ? kOutOfHostMemory : enumerate(instance, &count, handles.begin());
  if (result < 0) return {result};
  handles.resize(count);
  List<Uuid> uuids(arena);
  List<uint64_t> addresses(arena);
  for (PhysicalDevice device : handles) {
    const Identity identity = identify(properties, device);
    uuids.push(identity.uuid);
    addresses.push(identity.bus_address);
  }
  return arena.exhausted() ? Devices{kOutOfHostMemory} : Devices{kSuccess, handles, uuids, addresses};
}

}  // namespace gpushim
