// A lease that this process holds: one locked file with a name for each GPU, and its directory locks.
#pragma once

#include "base/sys.h"
#include "lease/files/format.h"

namespace gpushim::lease {

// Functions that can fail return 0 or -errno. Unless it was left to the process, a lease is withdrawn with
// its object.
class Lease {
 public:
  explicit Lease(Arena& arena) : gpus_(arena) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() { withdraw(); }

  // Makes a new lease visible. The caller then verifies it against the others. -EAGAIN: try a new id.
  long publish(int directory, const Claim& claim, Span<Uuid> gpus, const Details& details);
  // The same for a lease that relatives of this process hold, or held.
  long join(int directory, const Claim& claim, Span<Uuid> gpus, const Details& details);
  void withdraw();
  const Claim& claim() const { return claim_; }
  Span<Uuid> gpus() const { return gpus_; }

  // After join(): whether another process still held it, so that it has never lapsed.
  bool was_alive() const { return was_alive_; }

  struct Descriptors {
    int file;
    int directory;
    uint64_t inode;
  };
  // Until its next exec, the process and its forks then hold the lease even if they close its descriptors.
  void pin() const;
  // Leaves the descriptors to the process, and with them the lease.
  Descriptors leave_to_process(bool across_exec);
  // After a fork: lets go of the lease without ending it.
  void leave_to_child();
  // Takes up descriptors that came through exec. Returns false if they were closed on the way.
  static bool resume(const Descriptors& inherited);

  // For keepers: drops the GPUs that their owner has released, and restores deleted names. Returns
  // whether any GPU is left.
  bool tend(const Details& details);
  bool uses(int fd) const { return fd == file_.get() || fd == directory_.get(); }

 private:
  long lock_directory(int directory, const Claim& claim, Span<Uuid> gpus);
  long create_file(const Details& details);
  long add_names(const FileName& existing);
  FileName name_for(const Uuid& gpu, Kind kind) const;

  Claim claim_;
  List<Uuid> gpus_;
  sys::Fd directory_;
  sys::Fd file_;
  bool was_alive_ = false;
  bool owns_names_ = false;
};

}  // namespace gpushim::lease
