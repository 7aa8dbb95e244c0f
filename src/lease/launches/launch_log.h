// The file in which the ranks of one launch write down the GPUs that they use. No rank waits for another.
#pragma once

#include "lease/files/directory.h"
#include "lease/launches/launch_file.h"
#include "model/rendezvous.h"
#include "model/saved_assignment.h"

namespace gpushim::lease {

struct Launch {
  uint64_t id = 0;  // the same in all its ranks
  // A launcher's process starts one launch, so all that its ranks ever did belongs together, however briefly
  // they ran. A shell may start many, and then only ranks that are running at once are known to.
  bool has_launcher = false;
};

// The launch of this process, which has this saved assignment. The same launcher with other settings or
// another pool is another launch.
Launch identify_launch(Arena& arena, const SavedAssignment& saved);

class LaunchLog {
 public:
  // `assignment` is the same in one rank and its children.
  LaunchLog(Arena& arena, const Directory& directory, const Launch& launch, int rank, uint64_t assignment);
  explicit operator bool() const { return file_.error() == 0; }

  // Adds this rank's use of a GPU. Returns the uses of all GPUs that were added before.
  Span<GpuUse> add_use(const Uuid& gpu, bool is_own);
  // The rank has closed its last context there.
  void end_use(const Uuid& gpu);
  // Those that have not been ended. A rank's exit ends none, so that very short ranks still see each other.
  Span<GpuUse> uses() const { return uses_in(file_.read()); }
  // True in just one process of the launch, which may then print the diagnostic with this code.
  bool is_first_to_say(string_view code);

 private:
  // `subject` is a GPU or a code. Returns the earlier lines.
  string_view append(string_view verb, string_view subject);
  Span<GpuUse> uses_in(string_view lines, bool of_codes = false) const;

  Arena& arena_;
  Launch launch_;
  int rank_;
  uint64_t assignment_;
  LaunchFile file_;
};

// Waits until all the ranks have arrived, and for a second at most. A rank that has been here before keeps
// the CPUs that it came with then.
Rendezvous meet(Arena& arena, const Directory& directory, const Arrival& arrival);

}  // namespace gpushim::lease
