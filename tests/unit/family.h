// Runs the real binding loop on processes and machines that are made by hand.
#pragma once

#include <iterator>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "decide/bind_loop.h"
#include "heap_arena.h"
#include "known/launchers/table.h"
#include "known/vendors/table.h"
#include "made_up_node.h"

namespace gpushim {

inline std::vector<int> to_vector(Span<int> numbers) { return {numbers.begin(), numbers.end()}; }

// One process: how its environment differs from its parent's, and what it is.
struct Member {
  std::string variables = {};  // NAME=VALUE, or -NAME to unset, with spaces between
  Stage stage = Stage::init;
  std::string command = "./sim";
  std::string host = "node1";
  bool by_run = false;
  Purpose purpose = Purpose::bind;
  bool is_ambient = false;
  bool has_outer_job_ended = false;
};

// A line of processes on one node, each started by the one before. A process at cuInit starts the driver.
class Family final : private Process {
 public:
  MadeUpNode node;
  MadeUpLeases leases;
  // Of the last process.
  Facts facts;
  Assignment assignment;
  Effects effects;
  DriverCheck check;
  int rounds = 0;

  Family() = default;
  explicit Family(const std::vector<Member>& processes) {
    for (const Member& process : processes) start(process);
  }

  void start(const Member& process) {
    edit_environment(process.variables);
    process_ = &process;
    rounds = 0;
    node.begin_process();
    const Binding& binding = *bind(arena_, *this, node, leases);
    process_ = nullptr;
    facts = binding.facts;
    assignment = binding.assignment;
    effects = binding.effects;
    check = binding.check;
  }

  // What the last process is left with.
  std::string operator[](const std::string& name) const {
    return variables_.contains(name) ? variables_.at(name) : "unset";
  }
  std::string visible() const { return (*this)["CUDA_VISIBLE_DEVICES"]; }

 private:
  static std::vector<std::string> split(const std::string& text) {
    std::istringstream words(text);
    return {std::istream_iterator<std::string>(words), {}};
  }

  const char* const* keep(const std::vector<std::string>& words) {
    List<const char*> array(arena_);
    for (const std::string& word : words) array.push(arena_.concat(word).data());
    array.push(nullptr);
    return array.begin();
  }

  void edit_environment(const std::string& edits) {
    for (const std::string& word : split(edits)) {
      if (word[0] == '-') {
        variables_.erase(word.substr(1));
      } else {
        variables_[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
      }
    }
  }

  Context observe(Arena& /*arena*/) override {
    const Member& process = *process_;
    ++rounds;
    std::vector<std::string> entries;
    entries.reserve(variables_.size());
    for (const auto& [name, value] : variables_) entries.emplace_back(arena_.concat(name, '=', value));
    const Environment environment(keep(entries));
    return {.environment = environment,
            .program = identify_program(keep(split(process.command))),
            .vendor = &default_vendor(),
            .purpose = process.purpose,
            .stage = process.stage,
            .may_ask_driver = process.stage != Stage::load,
            .in_library = process.stage != Stage::exec,
            .is_ambient = process.is_ambient,
            .has_bound = rounds > 1,
            .sizes_job = process.stage == Stage::exec && process.by_run,
            .has_outer_job_ended = process.has_outer_job_ended,
            .saved = environment[kAssignmentVariable],
            .host = arena_.concat(process.host),
            .fresh_id = ++last_id_,
            .library = "/lib/libgpushim.so"};
  }

  bool apply(Arena& /*arena*/, const Binding& binding) override {
    for (const Change& change : binding.effects.changes) {
      variables_.erase(std::string(change.name));
      if (change.value) variables_.emplace(change.name, *change.value);
    }
    return true;
  }

  DriverAnswer start_driver(Arena& arena, const Binding& binding) override {
    if (process_->stage != Stage::init || !binding.assignment.is_assigned()) return {};
    return node.start_driver(arena, visible());
  }

  const Member* process_ = nullptr;
  HeapArena arena_;
  std::map<std::string, std::string> variables_;
  uint64_t last_id_ = 0;
};

// The variables of a rank of Open MPI, followed by a space.
inline std::string mpi(int rank, int size) {
  return "OMPI_COMM_WORLD_LOCAL_RANK=" + std::to_string(rank) +
         " OMPI_COMM_WORLD_LOCAL_SIZE=" + std::to_string(size) + ' ';
}

// The same for a worker of torchrun.
inline std::string worker(int rank, int size) {
  return "TORCHELASTIC_RUN_ID=x LOCAL_RANK=" + std::to_string(rank) +
         " LOCAL_WORLD_SIZE=" + std::to_string(size) + ' ';
}

}  // namespace gpushim
