// What driver_kernel and runtime_kernel share. hardware_check/probes/protocol.py describes how probes answer.
#pragma once

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
  int devices;
  char uuid[33];
  unsigned sum;
  double launch_us;
} answer;

__attribute__((unused)) static void set_visible_devices(const char* list) {
  if (strcmp(list, "-") != 0) setenv("CUDA_VISIBLE_DEVICES", list, 1);
}

__attribute__((unused)) static void note_uuid(const char* bytes) {
  for (size_t i = 0; i < 16; ++i) snprintf(answer.uuid + 2 * i, 3, "%02x", (unsigned char)bytes[i]);
}

// A function of the driver, found by glibc's own dlsym, so that gpushim does not see its calls.
static void* find_unhooked(const char* name) {
  typedef void* (*Lookup)(void*, const char*);
  const Lookup lookup = (Lookup)dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym");
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  return lookup != NULL && library != NULL ? lookup(library, name) : NULL;
}

// Prints the answer, keeps the GPU until standard input ends, and exits. An empty `error` is success.
__attribute__((noreturn)) static void finish(const char* error) {
  printf("{\"devices\": %d, \"uuid\": \"%s\", \"sum\": %u, \"launch_us\": %.3f, \"error\": \"%s\"}\n",
         answer.devices, answer.uuid, answer.sum, answer.launch_us, error);
  fflush(stdout);
  while (getchar() != EOF) continue;
  exit(error[0] != '\0' ? 1 : 0);
}
