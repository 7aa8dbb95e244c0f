#include "lease/claims/sweeping.h"

#include "lease/queue/line.h"

namespace gpushim::lease {

void Sweeper::sweep(const ProbedFile& file) {
  if (!file.is_dead()) return;
  if (file.sweep()) {
    ++removed;
  } else {
    left.add(file.status().st_uid);
  }
}

void Sweeper::sweep_other(int directory, const char* name) {
  // A launch's log outlives its ranks for a while, so that very short ranks still see each other.
  constexpr int64_t kLogLingersSeconds = 60;
  if (sweeps_lines && has_prefix(name, kLinePrefix)) removed += sweep_line(directory, name);
  const bool is_log = has_prefix(name, kLogPrefix);
  if (!is_log && !has_prefix(name, kDraftPrefix)) return;
  const ProbedFile file(directory, name);
  if (!is_log || sys::unix_time() - file.status().st_mtime > kLogLingersSeconds) sweep(file);
}

}  // namespace gpushim::lease
