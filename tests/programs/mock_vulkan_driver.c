// A Vulkan driver with what the double lacks: one group that has all its devices. MOCK_UUIDS gives their
// UUIDs in hex. With MAIN, it is instead a program that lists the groups of the drivers on its command line,
// as a loader would.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define VK_NO_PROTOTYPES
#include <vulkan/vulkan.h>

#ifdef MAIN

int main(int count, char** drivers) {
  PFN_vkGetInstanceProcAddr get[count];
  VkInstance instances[count];
  for (int i = 1; i < count; ++i) {
    get[i] = (PFN_vkGetInstanceProcAddr)dlsym(dlopen(drivers[i], RTLD_NOW), "vk_icdGetInstanceProcAddr");
    const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO};
    ((PFN_vkCreateInstance)get[i](NULL, "vkCreateInstance"))(&info, NULL, &instances[i]);
  }
  for (int i = 1; i < count; ++i) {
    VkPhysicalDeviceGroupProperties group = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_GROUP_PROPERTIES};
    uint32_t room = 1;
    if (((PFN_vkEnumeratePhysicalDeviceGroups)get[i](instances[i], "vkEnumeratePhysicalDeviceGroups"))(
            instances[i], &room, &group) != VK_SUCCESS)
      return 1;
    for (uint32_t member = 0; member < group.physicalDeviceCount; ++member)
      printf("%d", *(int*)group.physicalDevices[member]);
    puts("");
  }
}

#else

static int numbers[] = {0, 1, 2, 3};
enum { kDevices = sizeof numbers / sizeof *numbers };

static VkResult create_instance(const void* info, const void* allocator, VkInstance* instance) {
  *instance = (VkInstance)numbers;
  return VK_SUCCESS;
}

static VkResult list_devices(VkInstance instance, uint32_t* count, VkPhysicalDevice* devices) {
  *count = kDevices;
  for (int i = 0; devices != NULL && i < kDevices; ++i) devices[i] = (VkPhysicalDevice)&numbers[i];
  return VK_SUCCESS;
}

static VkResult list_groups(VkInstance instance, uint32_t* count, VkPhysicalDeviceGroupProperties* group) {
  *count = 1;
  return group == NULL ? VK_SUCCESS
                       : list_devices(instance, &group->physicalDeviceCount, group->physicalDevices);
}

static void get_properties(const int* number, VkBaseOutStructure* part) {
  for (; part != NULL; part = part->pNext) {
    if (part->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT)
      ((VkPhysicalDevicePCIBusInfoPropertiesEXT*)part)->pciBus = *number;
    for (int i = 0; part->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES && i < VK_UUID_SIZE; ++i)
      sscanf(getenv("MOCK_UUIDS") + 2 * (*number * VK_UUID_SIZE + i), "%2hhx",
             &((VkPhysicalDeviceIDProperties*)part)->deviceUUID[i]);
  }
}

void* vk_icdGetInstanceProcAddr(VkInstance instance, const char* name) {
  if (strcmp(name, "vkCreateInstance") == 0) return create_instance;
  if (strcmp(name, "vkEnumeratePhysicalDevices") == 0) return list_devices;
  if (strcmp(name, "vkEnumeratePhysicalDeviceGroups") == 0) return list_groups;
  return strcmp(name, "vkGetPhysicalDeviceProperties2KHR") == 0 ? get_properties : NULL;
}

#endif
