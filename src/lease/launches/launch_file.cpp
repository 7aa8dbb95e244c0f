#include "lease/launches/launch_file.h"

#include <unistd.h>

namespace gpushim::lease {

bool LaunchFile::open(const Directory& directory, const FileName& name, int mode) {
  const long error = directory.check_writable();
  file_ = error == 0 ? sys::open(name.c_str(), O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK,
                                 directory.fd(), mode)
                     : sys::Fd(error);
  struct stat status {};
  error_ = file_ ? sys::stat(fd(), status) : fd();
  if (error_ == 0 && (!S_ISREG(status.st_mode) || status.st_uid != sys::uid())) error_ = -EPERM;
  // The umask must not hide it.
  if (error_ == 0 && (status.st_mode & 0777) != static_cast<mode_t>(mode)) sys::call(SYS_fchmod, fd(), mode);
  if (buffer_ == nullptr) error_ = -ENOMEM;
  return error_ == 0;
}

void LaunchFile::hold() {
  struct stat status {};
  error_ = set_lock(fd(), F_RDLCK, 0, 1);
  if (error_ == 0 && sys::stat(fd(), status) == 0 && status.st_nlink == 0) error_ = -EAGAIN;
  if (error_ == 0 && status.st_size >= kLongestFile) error_ = -EFBIG;
  if (error_ == 0) pin(fd());
}

string_view LaunchFile::read() const {
  const long length = error_ == 0 ? sys::call(SYS_pread64, fd(), buffer_, kLongestFile, 0) : 0;
  const string_view text(buffer_, std::max(0L, length));
  return head(text, text.rfind('\n') + 1);
}

string_view LaunchFile::append(string_view lines) {
  if (error_ != 0) return {};
  const long written = sys::write(fd(), lines);
  const long end = sys::call(SYS_lseek, fd(), 0, SEEK_CUR);
  if (written != static_cast<long>(lines.size())) error_ = written < 0 ? written : -ENOSPC;
  if (end > kLongestFile) error_ = -EFBIG;
  return head(read(), end - written);
}

}  // namespace gpushim::lease
