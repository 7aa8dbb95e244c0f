// A program that calls ROCr itself, as OpenMP's offloading and UCX do, and HIP beside it. Its arguments are
// steps: `rocr` and `hip` start that runtime and print a line of JSON with its GPUs, `stop` shuts ROCr down,
// and NAME=VALUE sets a variable.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int hsa_init(void);
int hsa_shut_down(void);
int hsa_iterate_agents(int (*visit)(uint64_t, void*), void* data);
int hsa_agent_get_info(uint64_t agent, int what, void* answer);
int hipGetDeviceCount(int* count);
int hipDeviceGetPCIBusId(char* text, int length, int device);

enum { kDeviceType = 17, kLocation = 0xa006, kGpu = 1 };

static int print_agent(uint64_t agent, void* printed) {
  uint32_t type = 0;
  uint32_t location = 0;
  hsa_agent_get_info(agent, kDeviceType, &type);
  hsa_agent_get_info(agent, kLocation, &location);
  if (type == kGpu) printf("%s\"0000:%02x:00.0\"", (*(int*)printed)++ > 0 ? ", " : "", location >> 8);
  return 0;
}

static void list_gpus(const char* runtime) {
  int count = 0;
  printf("{\"buses\": [");
  if (strcmp(runtime, "rocr") == 0) {
    if (hsa_init() == 0) hsa_iterate_agents(print_agent, &count);
  } else if (hipGetDeviceCount(&count) == 0) {
    for (int device = 0; device < count; ++device) {
      char bus[32] = "";
      hipDeviceGetPCIBusId(bus, sizeof bus, device);
      printf("%s\"%s\"", device > 0 ? ", " : "", bus);
    }
  }
  puts("]}");
}

int main(int count, char** words) {
  for (int i = 1; i < count; ++i) {
    if (strchr(words[i], '=') != NULL) {
      putenv(words[i]);
    } else if (strcmp(words[i], "stop") == 0) {
      hsa_shut_down();
    } else {
      list_gpus(words[i]);
    }
  }
  return 0;
}
