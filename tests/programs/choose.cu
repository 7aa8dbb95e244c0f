// The ways in which CUDA programs choose their device, and give up. Usage: choose CHOICE [FAILURE]
//
//   first    takes device 0
//   modulo   takes its rank modulo the count
//   rank     takes its rank
//   counted  the same, but compares its rank with the count first
//   survey   as GROMACS does, rank 0 opens and resets every device before any rank takes its own
//   listed   takes the first number in CUDA_VISIBLE_DEVICES, once CUDA has started
//   NUMBER   takes that device
//   early    fails before it calls CUDA
//   unopened fails once it has counted its devices
//   late     takes device 0, and then fails
//
// FAILURE is exit, _exit, abort, MPI_Abort or hang. With `hold` in its place, the program waits for a line
// before it ends. It has no kernel, so that it can be linked with a runtime of any release, or with HIP.
#ifdef WITH_HIP
#include <stddef.h>
extern "C" {
int cudaGetDeviceCount(int*) asm("hipGetDeviceCount");
int cudaSetDevice(int) asm("hipSetDevice");
int cudaMalloc(void**, size_t) asm("hipMalloc");
int cudaDeviceReset() asm("hipDeviceReset");
}
enum { cudaSuccess };
#define LIST "HIP_VISIBLE_DEVICES"
#else
#include <cuda_runtime.h>
#define LIST "CUDA_VISIBLE_DEVICES"
#endif
#include <fcntl.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char* ending = "exit";

static bool is(const char* word, const char* other) { return strcmp(word, other) == 0; }

static void require(bool holds) {
  if (holds) return;
  fputs("choose: giving up\n", stderr);
  if (is(ending, "_exit")) _exit(1);
  if (is(ending, "abort")) abort();
#ifdef WITH_MPI
  if (is(ending, "MPI_Abort")) MPI_Abort(MPI_COMM_WORLD, 1);
#endif
  while (is(ending, "hang")) pause();
  exit(1);
}

static int local_rank() {
  const char* names[] = {"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"};
  for (const char* name : names) {
    if (const char* value = getenv(name)) return atoi(value);
  }
  return 0;
}

static void open_context(int device) {
  void* memory = nullptr;
  require(cudaSetDevice(device) == cudaSuccess && cudaMalloc(&memory, 32 << 20) == cudaSuccess);
}

// The file stands for the broadcast with which rank 0 tells the others what it has found.
static void survey(int rank, int devices) {
  for (int device = 0; rank == 0 && device < devices; ++device) {
    open_context(device);
    cudaDeviceReset();
  }
  if (rank == 0) close(creat("surveyed", 0644));
  while (access("surveyed", F_OK) != 0) usleep(10000);
}

int main(int count, char** words) {
  require(count > 1);
  const char* choice = words[1];
  if (count > 2) ending = words[2];
#ifdef WITH_MPI
  MPI_Init(nullptr, nullptr);
#endif
  require(!is(choice, "early"));
  const int rank = local_rank();
  int devices = 0;
  require(cudaGetDeviceCount(&devices) == cudaSuccess);
  require(!is(choice, "unopened"));

  int device = atoi(choice);
  if (is(choice, "survey")) survey(rank, devices);
  if (is(choice, "modulo") || is(choice, "survey")) device = rank % devices;
  if (is(choice, "counted")) require(rank < devices);
  if (is(choice, "rank") || is(choice, "counted")) device = rank;
  if (is(choice, "listed")) device = atoi(getenv(LIST));
  open_context(device);
  require(!is(choice, "late"));

  printf("{\"rank\": %d, \"result\": 0, \"pid\": %d, \"devices\": %d}\n", rank, getpid(), devices);
  fflush(stdout);
  if (is(ending, "hold")) getchar();
#ifdef WITH_MPI
  MPI_Finalize();
#endif
  return 0;
}
