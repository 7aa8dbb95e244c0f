// Uses EGL and Vulkan through their real loaders. It takes the steps on its command line in turn, and then
// prints what it saw as JSON.
//   egl            lists NVIDIA's EGL devices
//   egl=N          draws on device N of the last list; N may also be `rank`, `default` or `surfaceless`
//   vulkan         lists Vulkan's devices and their groups
//   vulkan-1.0     lists the devices as a program for Vulkan 1.0, and only counts them
//   vulkan-window  lists them as a program that will open a window of X11
//   vulkan=N       creates a device on number N of the last list, which may also be `rank`
//   cuda           starts CUDA, and lists its devices
//   NAME=VALUE     sets a variable
//   fork           the remaining steps are taken by two children, which both live until the second is done
//   hold           prints, and waits for its input to end
#define EGL_NO_X11
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#define VK_NO_PROTOTYPES
#include <vulkan/vulkan.h>

enum { kMost = 32 };
static char report[8192];
#define SAY(...) snprintf(report + strlen(report), sizeof report - strlen(report), __VA_ARGS__)

static void say_uuid(int position, const unsigned char* uuid) {
  SAY(position > 0 ? ", \"" : "\"");
  for (int i = 0; i < 16; ++i) SAY("%02x", uuid[i]);
  SAY("\"");
}

static void print_report(void) {
  const int has_cuda = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) != NULL;
  printf("{%s\"has_cuda\": %d, \"pid\": %d}\n", report, has_cuda, getpid());
  fflush(stdout);
}

static int number_in(const char* word) {
  return atoi(strcmp(word, "rank") == 0 ? getenv("LOCAL_RANK") : word);
}

static void* function_of(const char* library, const char* name) {
  return dlsym(dlopen(library, RTLD_NOW), name);
}

#define EGL(type, name) \
  const type name = (type)((PFNEGLGETPROCADDRESSPROC)function_of("libEGL.so.1", "eglGetProcAddress"))(#name)
static EGLDeviceEXT egl_devices[kMost];

static void list_egl(void) {
  EGL(PFNEGLQUERYDEVICESEXTPROC, eglQueryDevicesEXT);
  EGL(PFNEGLQUERYDEVICESTRINGEXTPROC, eglQueryDeviceStringEXT);
  EGL(PFNEGLQUERYDEVICEBINARYEXTPROC, eglQueryDeviceBinaryEXT);
  EGLint count = 0;
  if (eglQueryDevicesEXT(0, NULL, &count) && count > 0) eglQueryDevicesEXT(count, egl_devices, &count);
  SAY("\"egl\": [");
  for (EGLint i = 0, size = 0; i < count; ++i) {
    unsigned char uuid[16];
    if (strstr(eglQueryDeviceStringEXT(egl_devices[i], EGL_EXTENSIONS), "EGL_NV_device_cuda") &&
        eglQueryDeviceBinaryEXT(egl_devices[i], EGL_DEVICE_UUID_EXT, sizeof uuid, uuid, &size))
      say_uuid(i, uuid);
  }
  SAY("], ");
}

static void draw_with_egl(const char* which) {
  EGL(PFNEGLGETDISPLAYPROC, eglGetDisplay);
  EGL(PFNEGLGETPLATFORMDISPLAYEXTPROC, eglGetPlatformDisplayEXT);
  EGL(PFNEGLINITIALIZEPROC, eglInitialize);
  EGL(PFNEGLBINDAPIPROC, eglBindAPI);
  EGL(PFNEGLCREATECONTEXTPROC, eglCreateContext);
  EGL(PFNEGLMAKECURRENTPROC, eglMakeCurrent);
  EGL(PFNEGLWAITCLIENTPROC, eglWaitClient);
  EGLDisplay display =
      strcmp(which, "default") == 0 ? eglGetDisplay(EGL_DEFAULT_DISPLAY)
      : strcmp(which, "surfaceless") == 0
          ? eglGetPlatformDisplayEXT(EGL_PLATFORM_SURFACELESS_MESA, NULL, NULL)
          : eglGetPlatformDisplayEXT(EGL_PLATFORM_DEVICE_EXT, egl_devices[number_in(which)], NULL);
  EGLContext context = eglInitialize(display, NULL, NULL) && eglBindAPI(EGL_OPENGL_API)
                           ? eglCreateContext(display, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, NULL)
                           : EGL_NO_CONTEXT;
  SAY("\"drew\": %d, ",
      context && eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context) && eglWaitClient());
}

#define VULKAN(name)                    \
  const PFN_##name name = (PFN_##name)( \
      (PFN_vkGetInstanceProcAddr)function_of("libvulkan.so.1", "vkGetInstanceProcAddr"))(instance, #name)
static VkInstance instance;
static VkPhysicalDevice vulkan_devices[kMost];

static void say_vulkan_devices(const VkPhysicalDevice* devices, uint32_t count) {
  VULKAN(vkGetPhysicalDeviceProperties2);
  for (uint32_t i = 0; i < count; ++i) {
    VkPhysicalDeviceIDProperties ids = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &ids};
    vkGetPhysicalDeviceProperties2(devices[i], &all);
    if (all.properties.vendorID == 0x10de) say_uuid(i, ids.deviceUUID);
  }
}

static void list_vulkan(const char* manner) {
  const char* const for_window[] = {"VK_KHR_surface", "VK_KHR_xcb_surface"};
  const int is_old = strcmp(manner, "-1.0") == 0;
  const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                         .apiVersion = is_old ? VK_API_VERSION_1_0 : VK_API_VERSION_1_1};
  const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                     .pApplicationInfo = &application,
                                     .enabledExtensionCount = strcmp(manner, "-window") == 0 ? 2 : 0,
                                     .ppEnabledExtensionNames = for_window};
  instance = NULL;
  VULKAN(vkCreateInstance);
  if (vkCreateInstance(&info, NULL, &instance) != VK_SUCCESS) {
    SAY("\"vulkan\": [], ");
    return;
  }
  VULKAN(vkEnumeratePhysicalDevices);
  VULKAN(vkEnumeratePhysicalDeviceGroups);
  uint32_t count = 0;
  if (vkEnumeratePhysicalDevices(instance, &count, NULL) < 0 ||
      vkEnumeratePhysicalDevices(instance, &count, vulkan_devices) < 0)
    count = 0;
  SAY("\"count\": %u, ", count);
  if (is_old) return;
  SAY("\"vulkan\": [");
  say_vulkan_devices(vulkan_devices, count);
  static VkPhysicalDeviceGroupProperties groups[kMost];
  for (int i = 0; i < kMost; ++i) groups[i].sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_GROUP_PROPERTIES;
  if (count > 0) vkEnumeratePhysicalDeviceGroups(instance, &count, groups);
  SAY("], \"groups\": [");
  for (uint32_t i = 0; i < count; ++i) {
    SAY(i > 0 ? ", [" : "[");
    say_vulkan_devices(groups[i].physicalDevices, groups[i].physicalDeviceCount);
    SAY("]");
  }
  SAY("], ");
}

static VkDevice device;

// The loader unloads the driver at exit, which crashes the threads of a device that is left.
static void destroy_vulkan_device(void) {
  VULKAN(vkDestroyDevice);
  vkDestroyDevice(device, NULL);
}

static void create_vulkan_device(const char* which) {
  VULKAN(vkCreateDevice);
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue = {
      .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue};
  SAY("\"drew\": %d, ", vkCreateDevice(vulkan_devices[number_in(which)], &info, NULL, &device) == VK_SUCCESS);
}

static void list_cuda(void) {
  int (*const init)(unsigned) = function_of("libcuda.so.1", "cuInit");
  int (*const get_uuid)(unsigned char*, int) = function_of("libcuda.so.1", "cuDeviceGetUuid");
  unsigned char uuid[16];
  SAY("\"cuda\": [");
  for (int i = 0; init(0) == 0 && get_uuid(uuid, i) == 0; ++i) say_uuid(i, uuid);
  SAY("], ");
}

static int done_pipe = -1;

// Returns in the children only. Each closes its pipe when it has taken its steps.
static void fork_twice(void) {
  int lifeline[2];
  char byte;
  if (pipe(lifeline) != 0) exit(1);
  for (int i = 0; i < 2; ++i) {
    int done[2];
    if (pipe(done) != 0) exit(1);
    if (fork() == 0) {
      close(lifeline[1]);
      dup2(lifeline[0], STDIN_FILENO);
      done_pipe = done[1];
      return;
    }
    close(done[1]);
    if (read(done[0], &byte, 1) != 0) exit(1);
  }
  close(lifeline[1]);
  while (wait(NULL) > 0) {
  }
  _exit(0);
}

int main(int count, char** steps) {
  int holds = 0;
  for (int i = 1; i < count; ++i) {
    char* step = steps[i];
    if (strcmp(step, "egl") == 0)
      list_egl();
    else if (strncmp(step, "egl=", 4) == 0)
      draw_with_egl(step + 4);
    else if (strncmp(step, "vulkan=", 7) == 0)
      create_vulkan_device(step + 7);
    else if (strncmp(step, "vulkan", 6) == 0)
      list_vulkan(step + 6);
    else if (strcmp(step, "cuda") == 0)
      list_cuda();
    else if (strcmp(step, "fork") == 0)
      fork_twice();
    else if (strcmp(step, "hold") == 0)
      holds = 1;
    else if (!strchr(step, '=') || putenv(step) != 0)
      return 2;
  }
  print_report();
  if (done_pipe >= 0) close(done_pipe);
  if (holds || done_pipe >= 0) getchar();
  if (device != NULL) destroy_vulkan_device();
}
