// A CUDA driver client whose arguments are its steps. `list` prints one line of JSON.
// Built with LINKED, it is linked against libcuda.
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef CUresult (*ProcAddress)(const char*, void**, int, cuuint64_t);
typedef CUresult (*ProcAddressV2)(const char*, void**, int, cuuint64_t, void*);

static const char* route = "handle";
static int init_result = -1;
static pthread_barrier_t start_line;

static int is(const char* a, const char* b) { return strcmp(a, b) == 0; }

static void* driver(void) {
  static void* isolated;
  if (is(route, "dlmopen") && isolated == NULL) isolated = dlmopen(LM_ID_NEWLM, "libcuda.so.1", RTLD_NOW);
  if (is(route, "dlmopen")) return isolated;
  const int scope = is(route, "default") ? RTLD_GLOBAL : is(route, "deepbind") ? RTLD_DEEPBIND : 0;
  return dlopen("libcuda.so.1", RTLD_NOW | scope);
}

// Goes past every hook of dlsym, as some other preloads do.
static void* unhooked(const char* name) {
  void* (*real)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  if (real == NULL) real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
  return real(driver(), name);
}

static void* find(const char* name) {
#ifdef LINKED
  if (is(route, "linked")) {
    if (is(name, "cuInit")) return cuInit;
    if (is(name, "cuDeviceGet")) return cuDeviceGet;
    if (is(name, "cuDeviceGetCount")) return cuDeviceGetCount;
    if (is(name, "cuDevicePrimaryCtxRetain")) return cuDevicePrimaryCtxRetain;
    if (is(name, "cuDevicePrimaryCtxRelease_v2")) return cuDevicePrimaryCtxRelease_v2;
    if (is(name, "cuCtxDestroy_v2")) return cuCtxDestroy_v2;
  }
#endif
  void* library = driver();
  void* function = NULL;
  if (library == NULL) exit(3);
  if (is(route, "default")) return dlsym(RTLD_DEFAULT, name);
  if (strncmp(route, "proc", 4) != 0) return dlsym(library, name);

  ProcAddress first = dlsym(library, "cuGetProcAddress");
  ProcAddressV2 second = dlsym(library, "cuGetProcAddress_v2");
#ifdef LINKED
  second = (ProcAddressV2)cuGetProcAddress_v2;
#endif
  if (is(route, "proc1-through-itself")) first("cuGetProcAddress", (void**)&first, 11030, 0);
  if (is(route, "proc1-through-proc2")) second("cuGetProcAddress", (void**)&first, 11030, 0, NULL);
  if (is(route, "proc2-through-itself")) second("cuGetProcAddress", (void**)&second, 12000, 0, NULL);
  if (route[4] == '1') {
    first(name, &function, 11080, 0);
  } else {
    int status = -1;
    second(name, &function, 12000, 0, &status);
    if (status != 0) exit(4);
  }
  return function;
}

static int init(void) { return ((CUresult(*)(unsigned))find("cuInit"))(0); }

static void* race(void* result) {
  pthread_barrier_wait(&start_line);
  *(int*)result = init();
  return NULL;
}

static void race_threads(void) {
  enum { kThreads = 32 };
  pthread_t threads[kThreads];
  int results[kThreads];
  pthread_attr_t small_stack;
  pthread_attr_init(&small_stack);
  pthread_attr_setstacksize(&small_stack, 128 << 10);
  pthread_barrier_init(&start_line, NULL, kThreads);
  for (int i = 0; i < kThreads; ++i) pthread_create(&threads[i], &small_stack, race, &results[i]);
  init_result = 0;
  for (int i = 0; i < kThreads; ++i) {
    pthread_join(threads[i], NULL);
    if (results[i] != 0) init_result = results[i];
  }
}

static void list(int open_contexts) {
  char line[8192];
  int count = 0;
  ((CUresult(*)(int*))find("cuDeviceGetCount"))(&count);
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  char* end = line + sprintf(line, "{\"init\": %d, \"pid\": %d, \"uuids\": [", init_result, getpid());
  CUdevice device = 0;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUuuid uuid;
    CUcontext context = NULL;
    ((CUresult(*)(CUdevice*, int))find("cuDeviceGet"))(&device, ordinal);
    ((CUresult(*)(CUuuid*, CUdevice))unhooked("cuDeviceGetUuid_v2"))(&uuid, device);
    if (open_contexts)
      ((CUresult(*)(CUcontext*, CUdevice))find("cuDevicePrimaryCtxRetain"))(&context, device);
    end += sprintf(end, "%s\"", ordinal > 0 ? ", " : "");
    for (int i = 0; i < 16; ++i) end += sprintf(end, "%02x", (unsigned char)uuid.bytes[i]);
    end += sprintf(end, "\"");
  }
  const int past_end = ((CUresult(*)(CUdevice*, int))find("cuDeviceGet"))(&device, count);
  const int is_plain = visible != NULL && strlen(visible) < 2000 && strpbrk(visible, "\"\\\r\n\033") == NULL;
  sprintf(end,
          is_plain ? "], \"past_end\": %d, \"visible\": \"%s\"}" : "], \"past_end\": %d, \"visible\": null}",
          past_end, visible);
  puts(line);
}

static CUdevice last_device;
static CUcontext last_created;  // null if the last context was the primary one

static void close_last_context(void) {
  const int by_version = strncmp(route, "proc", 4) == 0;
  if (last_created != NULL) {
    ((CUresult(*)(CUcontext))find(by_version ? "cuCtxDestroy" : "cuCtxDestroy_v2"))(last_created);
  } else {
    ((CUresult(*)(CUdevice))find(by_version ? "cuDevicePrimaryCtxRelease" : "cuDevicePrimaryCtxRelease_v2"))(
        last_device);
  }
}

// Opens a context as `how` says, and reports the GPU that it is on.
static void open_context(const char* how, int ordinal) {
  CUdevice device = 0;
  CUcontext context = NULL;
  CUuuid uuid;
  int result = ((CUresult(*)(CUdevice*, int))find("cuDeviceGet"))(&device, ordinal);
  if (result == 0 && is(how, "create")) {
    const int by_version = strncmp(route, "proc", 4) == 0;  // at these versions, that is the third
    CUresult (*create)(CUcontext*, void*, int, unsigned, CUdevice) =
        find(by_version ? "cuCtxCreate" : "cuCtxCreate_v3");
    result = create(&context, NULL, 0, 0, device);
    last_created = context;
  } else if (result == 0) {
    last_created = NULL;
    last_device = device;
    const char* name = "cuDevicePrimaryCtxRetain";
    result = ((CUresult(*)(CUcontext*, CUdevice))(is(how, "retain") ? find(name) : unhooked(name)))(&context,
                                                                                                    device);
  }
  printf("{\"result\": %d, \"uuids\": [", result);
  if (result == 0) ((CUresult(*)(CUuuid*, CUdevice))unhooked("cuDeviceGetUuid_v2"))(&uuid, device);
  for (int i = 0; result == 0 && i < 16; ++i)
    printf(i == 0 ? "\"%02x" : i < 15 ? "%02x" : "%02x\"", (unsigned char)uuid.bytes[i]);
  puts("]}");
}

// The child goes on with the steps. With `orphan` the parent leaves at once; otherwise it follows.
static void fork_here(int orphan) {
  if (fork() == 0) return;
  if (orphan) exit(0);
  wait(NULL);
}

static void step(char* word) {
  char* value = strchr(word, ':');
  if (value != NULL) *value++ = '\0';
  if (is(word, "route")) {
    route = value;
  } else if (is(word, "set") && value != NULL) {
    putenv(value);
  } else if (is(word, "unset") && value != NULL) {
    unsetenv(value);
  } else if (is(word, "clear")) {
    char* root = getenv("GPUSHIM_SIM_ROOT");
    clearenv();
    if (root != NULL) setenv("GPUSHIM_SIM_ROOT", root, 1);
  } else if (is(word, "init")) {
    init_result = init();
  } else if (is(word, "unhooked-init") || is(word, "unseen-init")) {
    // A driver that is opened with RTLD_DEEPBIND does not even call a preload's getenv.
    if (is(word, "unseen-init")) route = "deepbind";
    init_result = ((CUresult(*)(unsigned))unhooked("cuInit"))(0);
  } else if (is(word, "race")) {
    race_threads();
  } else if (is(word, "list") || is(word, "contexts")) {
    list(is(word, "contexts"));
  } else if ((is(word, "retain") || is(word, "create") || is(word, "unseen-retain")) && value != NULL) {
    open_context(word, (int)strtol(value, NULL, 10));
  } else if (is(word, "close")) {
    close_last_context();
  } else if (is(word, "environment")) {
    for (char** entry = environ; *entry != NULL; ++entry) puts(*entry);
  } else if (is(word, "is-drivers") && value != NULL) {
    printf("%s %d\n", value, find(value) == unhooked(value));
  } else if (is(word, "open") && value != NULL) {
    if (dlopen(value, RTLD_NOW) == NULL) exit(5);
  } else if (is(word, "fork") || is(word, "orphan")) {
    fork_here(is(word, "orphan"));
  } else if (is(word, "setsid")) {
    setsid();
  } else if (is(word, "closefrom")) {
    for (int fd = 3; fd < 1100; ++fd) close(fd);
  } else if (is(word, "hold")) {
    char ignored = 0;
    while (read(0, &ignored, 1) > 0 && ignored != '\n') continue;
  } else {
    exit(2);
  }
}

int main(int count, char** words) {
  setvbuf(stdout, NULL, _IOLBF, 0);
#ifdef LINKED
  route = "linked";
#endif
  for (int i = 1; i < count; ++i) step(words[i]);
  return 0;
}
