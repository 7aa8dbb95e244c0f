#include "lease/files/directory.h"

#include <unistd.h>

#include "base/catalogue.h"
#include "known/schedulers/allocation.h"

namespace gpushim::lease {

long Directory::check_writable() const { return file ? sys::access(".", W_OK | X_OK, fd()) : fd(); }

Diagnostic Directory::describe_failure(Arena& arena, long error) const {
  return diagnose(arena, msg::kCannotStore, {path, describe_error(error)});
}

Details describe_process(Arena& arena, const Context& context) {
  TextBuilder command(arena);
  for (const char* word : context.program.words) {
    if (command.view().size() < kLongestDetails) command.separate(" ") << word;
  }
  return {.pid = context.pid,
          .pid_namespace = pid_namespace(),
          .outer_uid = outer_uid(arena),
          .user = context.environment["USER"],
          .allocation = name_of_allocation(arena, context),
          .notebook = base_name(context.environment[kNotebookVariable]),
          .command = command};
}

Span<Uuid> uuids_of(Arena& arena, Span<PoolEntry> entries) {
  List<Uuid> uuids(arena);
  for (const PoolEntry& entry : entries) uuids.push(entry.gpu->uuid);
  return uuids;
}

}  // namespace gpushim::lease
