// The lease directory, and what a process writes of itself into the files there.
#pragma once

#include "base/sys.h"
#include "lease/files/format.h"
#include "model/lease_request.h"
#include "node/system/process.h"

namespace gpushim::lease {

// An open lease directory.
struct Directory {
  string_view path;
  sys::Fd file;  // or the error of opening it
  // One that was removed during a wait. The jobs that were running then have their directory locks there.
  mutable sys::Fd removed = {};

  Directory(Arena& arena, string_view where)
      : path(where), file(sys::open(arena.concat(where).data(), O_RDONLY | O_DIRECTORY)) {}
  int fd() const { return file.get(); }
  bool is_removed() const;
  // After that: opens what is at the path now, under the same descriptor. With `may_make`, it makes the
  // directory again if nobody else has. Returns whether there is one.
  bool open_again(bool may_make) const;
  // 0 if this process may make leases here, or else -errno.
  long check_writable() const;
  Diagnostic describe_failure(Arena& arena, long error) const;
};

// All that the files say of a command: the name of its program. Its arguments may be secret.
string_view public_name_of(string_view command);
// The details of the process in `context`.
Details describe_process(Arena& arena, const Context& context);
Span<Uuid> uuids_of(Arena& arena, Span<PoolEntry> entries);

}  // namespace gpushim::lease
