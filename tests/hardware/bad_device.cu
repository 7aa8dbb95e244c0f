// Selects a device that does not exist, and answers with what the driver's log said of that.
#include <cuda_runtime.h>

#include "answer.h"

static bool is_logged = false;

static void listen(void* /*data*/, int /*level*/, char* message, size_t length) {
  is_logged |= memmem(message, length, "Invalid device", 14) != nullptr;
}

int main() {
  using Register = int (*)(decltype(&listen), void*, void**);
  const cudaError_t result = cudaGetDeviceCount(&answer.devices);
  if (result != cudaSuccess) finish(cudaGetErrorString(result));
  const auto add_listener = reinterpret_cast<Register>(find_unhooked("cuLogsRegisterCallback"));
  void* handle = nullptr;
  const bool has_log = add_listener != nullptr && add_listener(listen, nullptr, &handle) == 0;
  const cudaError_t refusal = cudaSetDevice(answer.devices);
  printf("{\"has_log\": %d, \"refusal\": %d, \"is_logged\": %d}\n", has_log, refusal, is_logged);
}
