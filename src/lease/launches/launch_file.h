// A small file in the lease directory to which the ranks of one launch append lines. Appending puts the lines
// in one order, so all ranks agree on what came first. It is alive while a rank holds it, and is swept later.
#pragma once

#include "lease/files/directory.h"
#include "lease/files/locked_file.h"

namespace gpushim::lease {

inline FileName launch_file_name(uint64_t launch) {
  return (FileName(kLogPrefix) << sys::uid() << '.').hex(launch, 16);
}

class LaunchFile {
 public:
  // Opens the file and holds it. If no other process does, and is_over(text) says that what is in it belongs
  // to an earlier launch, it is emptied first.
  template <typename Judge>
  LaunchFile(Arena& arena, const Directory& directory, const FileName& name, int mode, Judge is_over)
      : buffer_(static_cast<char*>(arena.take(kLongestFile))) {
    // A sweeper may remove a dead file between the open and the hold.
    for (int attempt = 0; attempt < 3 && (attempt == 0 || error_ == -EAGAIN); ++attempt) {
      if (!open(directory, name, mode)) break;
      const Flock turn(fd(), sys::kSecond);
      if (turn.error() == 0 && !is_held_by_others() && is_over(read())) sys::call(SYS_ftruncate, fd(), 0);
      hold();
    }
  }

  // The first failure, as a negated errno. After one, nothing more is written.
  long error() const { return error_; }
  int fd() const { return file_.get(); }

  // The whole lines so far. A later read leaves them as they are.
  string_view read() const;
  // Returns the lines before the new ones.
  string_view append(string_view lines);
  // Holds the file for as long as this process lives, or a program that it starts.
  void hold_across_exec() { sys::keep_across_exec(std::move(file_)); }

 private:
  static constexpr long kLongestFile = 256 << 10;  // about 4,000 lines; later ones are not recorded

  bool open(const Directory& directory, const FileName& name, int mode);
  bool is_held_by_others() const { return find_lock(fd()).l_type != F_UNLCK; }
  void hold();

  char* buffer_;
  sys::Fd file_;
  long error_ = 0;
};

}  // namespace gpushim::lease
