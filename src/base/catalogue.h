// The lines that the library prints, other than a vendor's own: its code, its cause with the value at fault,
// and its remedy. The codes are part of the JSON of `explain` and `doctor`, and are listed in
// docs/troubleshooting.md.
#pragma once

#include "base/diagnostic.h"

namespace gpushim::msg {

constexpr bool kSeeDoctor = true;
constexpr bool kSaysAll = false;

// clang-format off
// Settings
inline constexpr Message kBadSetting{"bad-setting",
    "{}='{}' is not valid",
    "use {}"};
inline constexpr Message kNotOnVendor{"not-on-this-vendor",
    "{} {} does not work on {}'s GPUs",
    "drop it ({})"};
inline constexpr Message kMistypedVariable{"mistyped-variable",
    "'{}' is not a gpushim setting",
    "did you mean {}?"};
inline constexpr Message kUnknownVariable{"unknown-variable",
    "'{}' is not a gpushim setting and is ignored",
    "unset it, or see 'gpushim exec --help-all'"};
inline constexpr Message kListTooLong{"list-too-long",
    "{} lists more than {} entries",
    "shorten it"};
inline constexpr Message kSettingRepeated{"bad-config",
    "{} '{}' contradicts line {}",
    "remove one of them"};
inline constexpr Message kNestedSiteFile{"bad-config",
    "{} a file cannot name another with 'config'",
    "remove the line"};
inline constexpr Message kSiteFileUnreadable{"bad-config",
    "cannot read the configuration '{}': {}",
    "make it a file that everyone can read, or name another with --config (GPUSHIM_CONFIG)"};
inline constexpr Message kSiteFileIsPipe{"bad-config",
    "the configuration '{}' is a pipe or a terminal, but each process of a job reads it anew",
    "save it to a file"};
inline constexpr Message kForeignPattern{"bad-config",
    "{} '{}' is not a name",
    "write names with commas between, and a shell's wildcards: *, ? and [0-9]"};
inline constexpr Message kUnknownToRelease{"unknown-setting",
    "{} this release does not know '{}', and skips it",
    "correct it, unless it is meant for a later release"};
inline constexpr Message kSiteFileIsNoText{"bad-config",
    "the configuration '{}' is not UTF-8 text of at most {} KiB",
    "save it as that, with lines such as 'view = rank'"};

// Ranks
inline constexpr Message kBadRank{"bad-rank",
    "the rank variable {}='{}' is not a number",
    "set it to the rank on this node, or name another variable with --rank-var (GPUSHIM_RANK_VAR)"};
inline constexpr Message kRankVariableUnset{"rank-variable-unset",
    "the rank variable {} is not set",
    "start the program through its launcher, or change --rank-var (GPUSHIM_RANK_VAR)"};
inline constexpr Message kNoRank{"no-rank",
    "the policy is 'rank', but no launcher gave this process one",
    "start it through its launcher, name the variable with --rank-var (GPUSHIM_RANK_VAR), or use --policy auto (GPUSHIM_POLICY)"};
inline constexpr Message kSplitNeedsSize{"split-needs-size",
    "--gpus split needs the number of ranks on this node, which {} does not come with",
    "give --gpus (GPUSHIM_GPUS) a number"};
inline constexpr Message kMapTooShort{"map-too-short",
    "GPUSHIM_MAP='{}' has no position for rank {}",
    "list {} for every rank on the node"};
inline constexpr Message kMapOutsidePool{"map-outside-pool",
    "GPUSHIM_MAP='{}' names position {}, but the pool ({}) ends at position {}",
    "positions count from 0"};
inline constexpr Message kMapRepeats{"map-repeats",
    "GPUSHIM_MAP='{}' gives rank {} one position twice",
    "list different positions for each rank"};
inline constexpr Message kMapHasNoOrder{"map-has-no-order",
    "GPUSHIM_MAP='{}' cannot be shown under --view rank, where all ranks see one list and rank {}'s GPU must be at position {} of it",
    "list each GPU once, narrow the pool with --devices, or use --view only", kSaysAll, "--map"};
inline constexpr Message kRanksShare{"ranks-share-gpus",
    "{} ranks on {} share {} GPU(s){}",
    "start fewer ranks, lower --gpus or get more GPUs, mark ranks that need none with - (--map 0,1,-,-), or if sharing is intended, add --mps or set GPUSHIM_MAP=block"};
inline constexpr Message kRanksShareLease{"ranks-share-gpus",
    "{} ranks on {} share {} GPU(s){}",
    "lease one for each rank with 'gpushim run --gpus N', or set GPUSHIM_MAP=block if sharing is intended"};
inline constexpr Message kDaemonShort{"mpirun-under-gpus-per-task",
    "{} ranks on {} share {} GPU(s){}: under --gpus-per-task, Slurm gave mpirun's daemon one task's GPUs",
    "preload gpushim into mpirun itself ('gpushim exec -- mpirun ...'), ask for --gres=gpu:N, or use srun"};
inline constexpr Message kRanksCollide{"ranks-collide",
    "ranks {} on {} were {} given GPU {}, although there are enough GPUs",
    "name each rank's GPU with --map{}"};
inline constexpr Message kStrayContext{"stray-context",
    "ranks {} on {} {} have a context on GPU {}, which is not rank {}'s own",
    "{}; -v shows where it is opened, and --stray deny refuses it"};
inline constexpr Message kRanksPileUp{"stray-context",
    "ranks {} on {} {} have a context on GPU {}, although there are others",
    "to give each rank its own, put 'gpushim exec --' in front of the launcher"};
inline constexpr Message kStrayDenied{"stray-denied",
    "rank {} was refused a context on device {} (GPU {}), because its own is device {}",
    "select that before the first CUDA call, or use --stray warn (GPUSHIM_STRAY)"};
inline constexpr Message kUnevenNodes{"uneven-nodes",
    "the nodes of this job hold different numbers of tasks ({}), so under --gpus-per-task mpirun's daemons get too few GPUs",
    "use srun, --ntasks-per-node, or --gres=gpu:N"};
inline constexpr Message kNeedsLock{"needs-lock",
    "{}='{}' has no effect on ranks, which take no lease",
    "add --lock (GPUSHIM_POLICY=lock)"};
inline constexpr Message kTaskIsBound{"setting-not-applied",
    "{} {} has no effect, because {} has already bound each task to its GPUs",
    "have every task given all the job's GPUs on the node (srun --gpu-bind=none)"};
inline constexpr Message kViewDecidesSharing{"setting-not-applied",
    "{} {} has no effect, because under --view rank the ranks' numbers decide which of them share a GPU",
    "start no more ranks than there are GPUs, or use --view only"};
inline constexpr Message kRanksCannotMeet{"setting-not-applied",
    "{} {} has no effect, because the ranks cannot tell each other their CPUs through the lease directory: {}",
    "point --lock-dir (GPUSHIM_LOCK_DIR) at a local directory that they can write"};
inline constexpr Message kRankLeasesItsOwn{"setting-not-applied",
    "{} {} has no effect on ranks that each lease their own GPUs",
    "put the lease in front of the launcher, or drop --lock (GPUSHIM_POLICY=lock)"};
inline constexpr Message kDeviceBeyondView{"local-rank-is-no-device",
    "rank {} has no device {}, because it sees only its own {} GPU(s), from device 0",
    "if the program selects its device by rank, add --view rank (GPUSHIM_VIEW=rank)"};
inline constexpr Message kDeviceBeyondLease{"lease-too-small",
    "rank {} has no device {}, because its job leased {} GPU(s)",
    "if the program selects its device by rank, put 'gpushim run --gpus N' in front of the launcher, with a GPU for each rank"};
inline constexpr Message kNumberIsNoDevice{"number-is-no-device",
    "this job has GPU {}, and {} numbers those from device 0, whatever {} or the list calls them",
    "select device 0; to choose a particular GPU, use --devices (GPUSHIM_DEVICES)"};
inline constexpr Message kNotForwarded{"preload-not-forwarded",
    "ranks on other nodes will run without gpushim, because {}",
    "add '{}' to the mpirun command"};
inline constexpr Message kNoCpusNearGpu{"no-cpus-near-gpu",
    "--cpu-bind closest left rank {} on CPUs {}, because none of them is beside its GPU",
    "turn off the launcher's pinning (mpirun --bind-to none, srun --cpu-bind=none)"};
inline constexpr Message kCpuBindFailed{"cpu-bind-failed",
    "--cpu-bind closest could not move this process to CPUs {} ({})",
    "use --cpu-bind none"};
inline constexpr Message kNoNic{"no-nic",
    "--nic closest found no active InfiniBand, RoCE or Slingshot port on {}",
    "check 'ibstat', or use --nic none"};

// The pool
inline constexpr Message kListNamesNoGpu{"list-names-no-gpu",
    "{}='{}' names no GPU: '{}' {}",
    "fix or unset it", kSeeDoctor};
inline constexpr Message kListCutShort{"list-cut-short",
    "{}='{}' gives only {}: '{}' {}",
    "fix or unset it", kSeeDoctor};
inline constexpr Message kOutsideAllocation{"outside-allocation",
    "{} names GPU {}, which is not among those that this job was given ({}={})",
    "it may be someone else's: unset {}, or stop overwriting it"};
inline constexpr Message kAllocationUnread{"allocation-unread",
    "the scheduler gave this job the GPUs in {}='{}', and gpushim cannot tell which those are",
    "GPU {} may be someone else's: set {} to the job's own, as the site's guide says"};
inline constexpr Message kUnusableGpu{"unusable-gpu",
    "a GPU that was listed does not answer, or has been put into MIG mode",
    "run 'gpushim doctor'"};
inline constexpr Message kDeviceNotInPool{"device-not-in-pool",
    "GPUSHIM_DEVICES names '{}', which is not in the pool ({})",
    "name only GPUs of the pool", kSaysAll, "--devices"};
inline constexpr Message kKeptOtherCount{"kept-other-count",
    "--gpus asks for {}, but this process runs inside its parent's lease on GPU {}",
    "ask for no more than that has, or start it outside that parent"};
inline constexpr Message kMoreThanLease{"kept-other-count",
    "this job asks for {}, but runs inside its parent's lease on {} of each GPU ({} MiB)",
    "ask for no more than that has, or start it outside that parent"};
inline constexpr Message kKeptOutsideDevices{"kept-outside-devices",
    "GPUSHIM_DEVICES='{}' leaves out GPU {}, which this process inherits from its parent",
    "start it outside that parent, or unset GPUSHIM_ASSIGNMENT and {}"};
inline constexpr Message kTooFewGpus{"too-few-gpus",
    "--gpus asks for {} GPUs, but the pool ({}) has {}",
    "ask for fewer, or widen {} or --devices", kSaysAll, "--gpus"};
inline constexpr Message kNoGpus{"no-gpus",
    "no GPU was found on {}",
    "run 'gpushim doctor'"};
inline constexpr Message kCannotList{"cannot-list-gpus",
    "the driver has {} GPUs, but nothing else on this node lists them",
    "set {}", kSeeDoctor};
inline constexpr Message kCannotIdentify{"cannot-identify-gpus",
    "cannot tell which GPUs '{}' are, which {} needs",
    "list them by UUID in {}", kSeeDoctor};
inline constexpr Message kOverruled{"overruled",
    "{} was changed to '{}' after this process was given GPU {}, which it keeps",
    "to choose among a job's GPUs, start it with 'gpushim run' or --gpus all (GPUSHIM_GPUS)"};
inline constexpr Message kListLeavesPool{"list-leaves-pool",
    "{} was changed to '{}', but '{}' is not among this job's GPUs ({})",
    "use those, or numbers from 0 to {}, or ask for more with --gpus"};

// Ray
inline constexpr Message kRayHidGpus{"ray-hid-gpus",
    "Ray hid the GPUs from this task or actor because it asked for none",
    "ask with @ray.remote(num_gpus=1), or a fraction such as 0.2", kSeeDoctor};
inline constexpr Message kRayWorkerReused{"ray-worker-reused",
    "{} is now '{}', but this Ray worker's CUDA driver is already on GPU {} and stays there",
    "for a reused worker, use an actor or @ray.remote(max_calls=1); in a setup hook, do not start CUDA"};
inline constexpr Message kRayHasNotChosen{"ray-has-not-chosen",
    "this Ray worker started CUDA before Ray had given it a GPU, so it will use the first one whatever Ray chooses",
    "start CUDA only in a task or actor that has num_gpus, and not in a setup hook or an import that it makes"};
inline constexpr Message kRayWorkerSeesOneGpu{"local-rank-is-no-device",
    "this Ray Train worker has LOCAL_RANK={} and sees {} GPU(s), so vLLM's external_launcher fails with 'local rank is out of bounds'",
    "for that backend, add GPUSHIM_VIEW=rank to the runtime_env's env_vars ('only' silences this)"};

// The driver
inline constexpr Message kLateBind{"late-bind",
    "the CUDA driver started with {} GPUs before gpushim could bind; some libraries may still see them all, and not GPU {} alone",
    "start the program with 'gpushim exec' and a rank or --lock"};
inline constexpr Message kWrongGpu{"wrong-gpu",
    "GPU {} was assigned, but the {} driver shows {}; refusing to run on the wrong GPU",
    "run 'gpushim doctor'"};
inline constexpr Message kListReadTooEarly{"list-read-too-early",
    "the runtime has already read {}='{}', so it cannot be given GPU {}",
    "leave that variable alone in the program, or start it with 'gpushim run'"};
inline constexpr Message kSecondVendor{"second-vendor",
    "this process has started {}'s driver too, and gpushim has bound only {}'s GPUs",
    "name the others in {}"};
inline constexpr Message kNoGraphicsDevice{"no-graphics-device",
    "{} has no device for GPU {} and is shown no other job's, so rendering fails or falls back on software",
    "render on a whole GPU, and not on a MIG instance", kSeeDoctor};
inline constexpr Message kOneMigInstance{"one-mig-instance",
    "{} devices were assigned, but this driver shows a process only one MIG instance",
    "use --gpus 1, and a process for each instance"};
inline constexpr Message kOutOfMemory{"out-of-memory",
    "no memory is left to choose a GPU",
    "raise 'ulimit -v'"};

// MPS
inline constexpr Message kNoMps{"mps-unavailable",
    "this process runs without MPS, because {}",
    "{}"};
inline constexpr Message kMpsFailed{"mps-unavailable",
    "CUDA could not start under the job's MPS daemon in '{}'",
    "the daemon must be of the same release as the driver's library; otherwise drop --mps (GPUSHIM_MPS)"};
inline constexpr Message kMpsServesOthers{"mps-serves-others",
    "the MPS daemon serves none of this job's GPUs ({})",
    "start it inside the job, point {} at another, or use --mps"};

// Leases
inline constexpr Message kFellToLock{"no-rank-leased",
    "this process has leased one GPU, {}, and cannot see the others of {}",
    "for more, start it with 'gpushim run --gpus N' (GPUSHIM_GPUS, where 1 silences this)"};
inline constexpr Message kNotebookLeased{"no-rank-leased",
    "this notebook has leased one GPU, {}, until its kernel ends, and cannot see the others of {}",
    "for more, restart the kernel and run '%env GPUSHIM_GPUS=2' first (1 silences this)"};
inline constexpr Message kCountUncertain{"count-uncertain",
    "cannot tell how many ranks {} will start, because {}",
    "say how many GPUs to lease with 'gpushim run --gpus N'"};
inline constexpr Message kRunBeforeSrun{"lease-before-srun",
    "srun's tasks get their GPUs from Slurm, and cannot use a lease that was taken in front of srun",
    "use 'gpushim exec -- srun', or have each task lease its own with 'srun gpushim run -- PROGRAM'"};
inline constexpr Message kNoGpuFree{"no-gpu-free",
    "no GPU is free for this request ({}): {}",
    "queue with --wait (GPUSHIM_WAIT), start each job with --share 0.5 to fit two on a GPU, or see 'gpushim status'"};
inline constexpr Message kWorkersPileUp{"workers-share-gpu",
    "several workers of this job use GPU {}, and so far none uses GPU {}, which it has leased too",
    "if they do not choose their devices, add --unranked spread (GPUSHIM_UNRANKED=spread; 'lease' silences this)"};
inline constexpr Message kListChangedTooLate{"list-changed-too-late",
    "{} was changed to '{}' after the GPU's driver had started, so this process stays on GPU {}",
    "set it before the first use of a GPU, which an import may make, or give each worker a GPU with --unranked spread"};
inline constexpr Message kReservedAlready{"no-gpu-free",
    "no GPU is free for this request ({}): {}",
    "to keep yours for longer, use 'gpushim acquire --extend {} --for DURATION'"};
inline constexpr Message kWaitTimedOut{"wait-timed-out",
    "no GPU came free ({}) within {}: {}",
    "wait longer with --wait, or see 'gpushim status'"};
inline constexpr Message kWaitInterrupted{"wait-interrupted",
    "a signal ended the wait for a GPU",
    "start again to rejoin the queue"};
inline constexpr Message kWaitCancelled{"wait-cancelled",
    "'gpushim cancel' ended the wait for a GPU",
    "start again to rejoin the queue"};
inline constexpr Message kHolderEnded{"holder-ended",
    "process {} ended while a GPU was awaited for it",
    "name a process that lasts with --pid"};
inline constexpr Message kTooManyLeases{"too-many-leases",
    "'{}' has more than {} leases, most of them {}'s, so nobody can tell which GPUs are free",
    "have those processes ended"};
inline constexpr Message kDeadFiles{"dead-lease-files",
    "{} dead files in '{}', most of them {}'s, slow down every lease",
    "that user or root can remove them with 'gpushim release --dead'"};
inline constexpr Message kWaiting{"waiting",
    "waiting for {}: {}",
    ""};
inline constexpr Message kJobGoesToServer{"job-goes-to-server",
    "{} hands its command to a server that is already running, where it will run without this lease",
    "put 'gpushim run' inside that command"};
inline constexpr Message kNeverEnoughMemory{"never-enough-memory",
    "--min-free {} can never be met on {} GPU(s) of the pool ({}), whose largest has {} MiB",
    "ask for less", kSaysAll, "--min-free"};
inline constexpr Message kMemoryTooLarge{"never-enough-memory",
    "--memory {} can never be met on {} GPU(s) of the pool ({}), whose largest has {} MiB",
    "ask for less", kSaysAll, "--memory"};
inline constexpr Message kMemoryLimit{"memory-limit",
    "{} MiB were asked for, but this job has only {} MiB left of its --memory {}M",
    "use less, or raise --memory (GPUSHIM_MEMORY)"};
inline constexpr Message kBudgetIsPrivate{"memory-limit-private",
    "--memory limits this process alone, because the job's processes cannot share a file in '{}': {}",
    "point --lock-dir (GPUSHIM_LOCK_DIR) at a local directory that they can write"};
inline constexpr Message kMemoryUnknown{"memory-unknown",
    "{} {} needs the driver to report free memory, and it does not",
    "drop {}", kSeeDoctor};
inline constexpr Message kTookBusyGpu{"took-busy-gpu",
    "every free GPU is in use without a lease; took the least loaded, GPU {} ({} process(es), {} MiB)",
    "see 'gpushim status'"};
inline constexpr Message kCannotStore{"cannot-store-leases",
    "cannot keep leases in '{}': {}",
    "point --lock-dir (GPUSHIM_LOCK_DIR) at a local directory that all users can write", kSeeDoctor};
inline constexpr Message kUnleased{"unleased",
    "running on GPU {} without a lease: {}",
    "{}"};
inline constexpr Message kLeaseLost{"lease-lost",
    "the lease on GPU {} ended before this process could join it, and the GPU is taken: {}",
    "keep the parent running, or unset GPUSHIM_ASSIGNMENT and {} to lease anew"};
inline constexpr Message kLeaseElsewhere{"lease-on-other-node",
    "--lock leased GPUs on another node, but this rank runs on {}",
    "put 'gpushim exec --lock' after the launcher, so that each rank leases its own"};
inline constexpr Message kTooFewFreeGpus{"launch-lacks-gpus",
    "this launch needs {} GPU(s), and other users' leases leave {} of its pool ({}): {}",
    "wait for free GPUs with {}, or start fewer ranks"};
inline constexpr Message kLeasedMeanwhile{"launch-lacks-gpus",
    "this rank was given GPU {}, but before it started CUDA that was leased by {}",
    "keep the GPUs from the start, with 'gpushim run'"};
inline constexpr Message kRankOnHeldGpu{"rank-on-held-gpu",
    "this rank runs on GPU {}, which is already held by {}",
    "use 'gpushim run' or 'gpushim exec --lock --gpus N' in front of the launcher to get free GPUs"};
inline constexpr Message kTaskOnHeldGpu{"rank-on-held-gpu",
    "this rank runs on GPU {}, which is already held by {}",
    "ask Slurm for GPUs with --gres, or have each task lease a free one: 'srun gpushim run -- PROGRAM'"};
// clang-format on

}  // namespace gpushim::msg
