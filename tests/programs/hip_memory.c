// Allocates through HIP. Its arguments are steps, and it prints a line of JSON with the result of each.
//
//   malloc:MIB, fine:MIB, pitch:MIB, block:MIB, host:MIB   allocate, and give HIP's error
//   free    frees the latest that succeeded      reset   resets the device
//   info    gives the free and total MiB         hold    prints the line early, and waits for one
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct BlockProperties {
  int type, handle_type, location_type, device;
  char unused[16];
};

int hipMalloc(void** memory, size_t bytes);
int hipExtMallocWithFlags(void** memory, size_t bytes, unsigned flags);
int hipMallocPitch(void** memory, size_t* pitch, size_t width, size_t height);
int hipHostMalloc(void** memory, size_t bytes, unsigned flags);
int hipMemCreate(void** block, size_t bytes, const struct BlockProperties* properties,
                 unsigned long long flags);
int hipMemRelease(void* block);
int hipFree(void* memory);
int hipDeviceReset(void);
int hipMemGetInfo(size_t* free, size_t* total);

static int is(const char* step, const char* name) { return strncmp(step, name, strlen(name)) == 0; }

static int allocate(const char* step, void** memory) {
  const size_t bytes = strtoull(strchr(step, ':') + 1, NULL, 10) << 20;
  const struct BlockProperties on_device = {.type = 1, .location_type = 1};
  size_t pitch = 0;
  if (is(step, "fine")) return hipExtMallocWithFlags(memory, bytes, 1);
  if (is(step, "pitch")) return hipMallocPitch(memory, &pitch, 1 << 20, bytes >> 20);
  if (is(step, "block")) return hipMemCreate(memory, bytes, &on_device, 0);
  return is(step, "host") ? hipHostMalloc(memory, bytes, 0) : hipMalloc(memory, bytes);
}

int main(int count, char** steps) {
  void* latest = NULL;
  int is_block = 0;
  int i = 1;
  printf("{\"results\": [");
  for (; i < count && !is(steps[i], "hold"); ++i) {
    const char* comma = i > 1 ? ", " : "";
    size_t sizes[2] = {0, 0};
    void* memory = NULL;
    if (is(steps[i], "info")) {
      hipMemGetInfo(&sizes[0], &sizes[1]);
      printf("%s[%zu, %zu]", comma, sizes[0] >> 20, sizes[1] >> 20);
    } else if (is(steps[i], "free")) {
      printf("%s%d", comma, is_block ? hipMemRelease(latest) : hipFree(latest));
    } else if (is(steps[i], "reset")) {
      printf("%s%d", comma, hipDeviceReset());
    } else {
      const int error = allocate(steps[i], &memory);
      printf("%s%d", comma, error);
      if (error == 0) latest = memory, is_block = is(steps[i], "block");
    }
  }
  puts("]}");
  fflush(stdout);
  if (i < count) getchar();
  return 0;
}
