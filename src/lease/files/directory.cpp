#include "lease/files/directory.h"

#include <unistd.h>

#include "base/catalogue.h"
#include "known/schedulers/allocation.h"
#include "lease/files/locked_file.h"

namespace gpushim::lease {

bool Directory::is_removed() const {
  struct stat status {};
  return sys::stat(fd(), status) == 0 && status.st_nlink == 0;
}

bool Directory::open_again(bool may_make) const {
  sys::Scratch arena;
  struct stat old {};
  sys::stat(fd(), old);
  const char* name = arena.concat(path).data();
  const bool is_made = may_make && sys::call(SYS_mkdirat, AT_FDCWD, name, old.st_mode & 07777) == 0;
  const Directory anew(arena, path);
  if (!anew.file) return false;
  if (is_made) sys::call(SYS_fchmod, anew.fd(), old.st_mode & 07777);  // whatever the umask
  removed = sys::Fd(sys::call(SYS_fcntl, fd(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  return sys::call(SYS_dup3, anew.fd(), fd(), O_CLOEXEC) >= 0;
}

long Directory::check_writable() const {
  if (!file) return fd();
  return locks_reach_others(fd()) ? sys::access(".", W_OK | X_OK, fd()) : -ENOLCK;
}

Diagnostic Directory::describe_failure(Arena& arena, long error) const {
  return diagnose(arena, msg::kCannotStore, {path, describe_error(error)});
}

string_view public_name_of(string_view command) {
  // A process may have put its whole command line into its first word.
  return head(base_name(take_until(command, ' ')), 64);
}

Details describe_process(Arena& arena, const Context& context) {
  const auto& words = context.program.words;
  return {.pid = context.pid,
          .pid_namespace = pid_namespace(),
          .started = process_status(context.pid).start_time,
          .words = count_of(words),
          .outer_uid = outer_uid(arena),
          .user = context.environment["USER"],
          .allocation = name_of_allocation(arena, context),
          .command = words.empty() ? "" : public_name_of(words[0])};
}

Span<Uuid> uuids_of(Arena& arena, Span<PoolEntry> entries) {
  List<Uuid> uuids(arena);
  for (const PoolEntry& entry : entries) uuids.push(entry.gpu->uuid);
  return uuids;
}

}  // namespace gpushim::lease
