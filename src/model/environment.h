// A process's environment variables, to read.
#pragma once

#include "base/arena.h"

namespace gpushim {

constexpr string_view kOwnPrefix = "GPUSHIM_";
constexpr string_view kAssignmentVariable = "GPUSHIM_ASSIGNMENT";
// The gpushim command that started this job, and whose own defaults hold for it.
constexpr string_view kCommandVariable = "_GPUSHIM_COMMAND";
// The names for which a [program] section of the site's file held in this process's parent.
constexpr string_view kProgramNamesVariable = "_GPUSHIM_PROGRAM";
// The inode of the pipe that leads to a detached job's log.
constexpr string_view kLogPipeVariable = "_GPUSHIM_LOG";
// In a container whose GPUs were assigned outside it: the UUIDs of those that it sees, a colon, and those of
// its own.
constexpr string_view kBoundOutsideVariable = "_GPUSHIM_BOUND_OUTSIDE";
constexpr string_view kSimulatedRootVariable = "GPUSHIM_SIM_ROOT";
constexpr string_view kSimulatedCpusVariable = "GPUSHIM_SIM_CPUS";
// Jupyter's server gives each kernel the path of its notebook.
constexpr string_view kNotebookVariable = "JPY_SESSION_NAME";
// Ray gives this to its workers, and so to the programs that they start.
constexpr string_view kRayletPidVariable = "RAY_RAYLET_PID";
constexpr string_view kLocalRank = "LOCAL_RANK";

// Whether a GPUSHIM_ variable is gpushim's own, and no setting.
constexpr bool is_internal_variable(string_view name) {
  return name == kAssignmentVariable || name == kSimulatedRootVariable || name == kSimulatedCpusVariable;
}

// A variable's value, or nothing when it is unset.
using Value = std::optional<string_view>;

// Reads a slot of the array exactly once, because another thread's unsetenv may put the array's end there.
template <typename Entry>
Entry entry_in(const Entry* slot) {
  return __atomic_load_n(slot, __ATOMIC_ACQUIRE);
}

// The value in the entry NAME=VALUE, or null if the entry has another name.
const char* value_in(const char* entry, string_view name);

// The values that it returns end in a NUL.
class Environment {
 public:
  Environment() = default;
  // `entries` is a null-terminated array of NAME=VALUE, or null, and must outlive this object.
  explicit Environment(const char* const* entries) : entries_(entries) {}

  Value find(string_view name) const;
  // Empty when unset.
  string_view operator[](string_view name) const { return find(name).value_or(""); }
  // Whether it is set and not empty.
  bool has(string_view name) const { return !(*this)[name].empty(); }

  // Calls visit(name, value) for each variable whose name starts with `prefix`.
  template <typename Visitor>
  void for_each(string_view prefix, Visitor visit) const {
    for (const char* const* slot = entries_; slot != nullptr; ++slot) {
      const char* entry = entry_in(slot);
      if (entry == nullptr) break;
      if (!prefix.empty() && entry[0] != prefix[0]) continue;
      string_view value = entry;
      const string_view name = take_until(value, '=');
      if (has_prefix(name, prefix)) visit(name, value);
    }
  }

 private:
  const char* const* entries_ = nullptr;
};

// A variable to set, or with no value to unset.
struct Change {
  string_view name;
  Value value;
};

}  // namespace gpushim
