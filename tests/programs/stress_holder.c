// One contender of the stress test. It leases through the preloaded library or `gpushim acquire`, shows the
// witness what it got, and prints a line for each thing that happens.
// Usage: stress_holder TABLE SLOT TURN USER SIXTIETHS MICROSECONDS ROLE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stress_witness.h"

enum { kBusy = 75 };

static struct Slot* table;
static struct Slot* own;
static struct Claim asked;
static unsigned microseconds;

static void say(const char* event) { dprintf(STDOUT_FILENO, "%s\n", event); }

static unsigned gpus_in(char* list) {
  unsigned gpus = 0;
  for (; list != NULL && *list >= '0' && *list <= '9'; list += *list == ',')
    gpus |= 1U << strtoul(list, &list, 10);
  return gpus;
}

static void enter(int index, enum Kind kind, unsigned gpus) {
  union Word word = {.claim = asked};
  word.claim.kind = kind;
  word.claim.gpus = gpus;
  own->claims[index] = word.bits;
}

// Returns whether the lease was granted.
static int witness(int status, int index, enum Kind kind, unsigned gpus, struct Snapshot* before) {
  static const char* const kEvents[] = {"acquired", "held", "reserved"};
  const char* wanted = getenv("GPUSHIM_GPUS");
  if (status != 0 || wanted == NULL || __builtin_popcount(gpus) != strtol(wanted, NULL, 10)) {
    say(status == kBusy ? "busy" : status == 0 ? "wrong count" : "failed");
    return 0;
  }
  enter(index, kind, gpus);
  if (is_overbooked(table) || has_joined_rank(table, before, gpus)) say("overbooked");
  say(kEvents[kind]);
  return 1;
}

// Closes `bound` once it has its answer.
static void run_job(int index, int bound) {
  struct Snapshot before;
  take_snapshot(table, &before);
  int (*bind)(void) = dlsym(dlopen(NULL, RTLD_NOW), "gpushim_bind");
  const int status = bind != NULL ? bind() : 2;
  const unsigned gpus = gpus_in(getenv("CUDA_VISIBLE_DEVICES"));
  const int is_granted = witness(status, index, kJob, gpus, &before);
  const union Word kept = {.bits = own->claims[kKept]};
  if (is_granted && (kept.claim.gpus & gpus) != 0)
    say(kept.claim.kind == kHold ? "in a hold" : "in a reservation");
  if (bound >= 0) close(bound);
  if (is_granted) usleep(microseconds);
  own->claims[index] = 0;
}

// Returns once the job has its answer. It asks for one GPU and never waits, because a script that waits while
// it holds GPUs can deadlock with another.
static void start_job(int index) {
  int bound[2];
  if (pipe(bound) != 0) exit(2);
  if (fork() == 0) {
    setenv("GPUSHIM_GPUS", "1", 1);
    setenv("GPUSHIM_WAIT", "0", 1);
    run_job(index, bound[1]);
    _exit(0);
  }
  close(bound[1]);
  char nothing = 0;
  if (read(bound[0], &nothing, 1) != 0) exit(2);
  close(bound[0]);
}

// Returns its exit status, and the first line of its output in `line`.
static int gpushim(char* const* arguments, char line[64]) {
  int output[2];
  if (pipe(output) != 0) exit(2);
  const pid_t child = fork();
  if (child == 0) {
    dup2(output[1], STDOUT_FILENO);
    execvp("gpushim", arguments);
    _exit(127);
  }
  close(output[1]);
  memset(line, 0, 64);
  if (read(output[0], line, 63) > 0) line[strcspn(line, "\n")] = '\0';
  close(output[0]);
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 2;
}

static char pid[16];
static char kept_gpus[64];

static int keep(enum Kind kind) {
  struct Snapshot before;
  take_snapshot(table, &before);
  char* const arguments[] = {"gpushim", "acquire", kind == kHold ? "--pid" : "--for",
                             kind == kHold ? pid : "1h", NULL};
  const int status = gpushim(arguments, kept_gpus);
  asked.hold += kind == kHold;
  return witness(status, kKept, kind, gpus_in(kept_gpus), &before);
}

static void release(enum Kind kind) {
  char ignored[64];
  own->claims[kKept] = 0;
  char* const arguments[] = {"gpushim", "release", kept_gpus, kind == kHold ? "--pid" : NULL, pid, NULL};
  say(gpushim(arguments, ignored) == 0 ? "released" : "release failed");
}

static void run_script(const char* ending) {
  if (!keep(kHold)) return;
  start_job(kFirstChild);
  if (strcmp(ending, "releases") == 0) {
    release(kHold);
    if (!keep(kHold)) return;
  }
  start_job(kFirstChild + 1);
  if (strcmp(ending, "becomes-a-job") == 0) {
    setenv("GPUSHIM_GPUS", "1", 1);
    setenv("GPUSHIM_WAIT", "0", 1);
    run_job(kOwnUse, -1);
  }
  if (strcmp(ending, "leaves") != 0) {
    while (wait(NULL) > 0) continue;
  }
  own->claims[kKept] = 0;
}

static void run_reserver(void) {
  char ignored[64];
  if (!keep(kReservation)) return;
  start_job(kFirstChild);
  char* const extend[] = {"gpushim", "acquire", "--extend", kept_gpus, "--for", "1h", NULL};
  say(gpushim(extend, ignored) == 0 ? "extended" : "extension failed");
  release(kReservation);
}

static void run_rank(void) {
  int (*init)(unsigned) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit");
  const int is_running = init != NULL && init(0) == 0;
  if (is_running) enter(kOwnUse, kRank, gpus_in(getenv("CUDA_VISIBLE_DEVICES")));
  say(is_running ? "ranked" : "busy");
  usleep(microseconds);
  own->claims[kOwnUse] = 0;
}

int main(int count, char** words) {
  if (count != 8) return 2;
  table = mmap(NULL, kSlots * sizeof *table, PROT_READ | PROT_WRITE, MAP_SHARED, open(words[1], O_RDWR), 0);
  if (table == MAP_FAILED) return 2;
  own = &table[strtoul(words[2], NULL, 10)];
  asked.turn = strtoul(words[3], NULL, 10);
  asked.user = strtoul(words[4], NULL, 10);
  asked.share = strtoul(words[5], NULL, 10);
  microseconds = strtoul(words[6], NULL, 10);
  snprintf(pid, sizeof pid, "%d", getpid());
  const char* role = words[7];
  if (strcmp(role, "job") == 0) {
    run_job(kOwnUse, -1);
  } else if (strcmp(role, "rank") == 0) {
    run_rank();
  } else if (strcmp(role, "reserver") == 0) {
    run_reserver();
  } else {
    run_script(role + strlen("script-that-"));
  }
  return 0;
}
