#include "sim/machine.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace sim {
namespace {

constexpr uint64_t kContextMib = 300;

std::string under_root(const std::string& path) {
  const char* root = std::getenv(kRootVariable);
  return root != nullptr ? root + path : "";
}

std::string device_file(const Card& card) { return under_root("/dev/nvidia" + std::to_string(card.minor)); }

void append_to_file(const char* name, const std::string& line) {
  rlimit file_size{};
  // Under a limit the write could raise SIGXFSZ, which a real driver would not.
  if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur != RLIM_INFINITY) return;
  const int file = open(under_root(name).c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0) return;  // a read-only copy of the node
  if (write(file, line.data(), line.size()) < 0) std::perror("simulated driver");
  close(file);
}

template <typename Visitor>
void for_each_line(const std::string& path, Visitor visit) {
  FILE* file = std::fopen(under_root(path).c_str(), "re");
  if (file == nullptr) return;
  char line[256];
  while (std::fgets(line, sizeof line, file) != nullptr) visit(line);
  std::fclose(file);
}

template <typename... Values>
void append(std::string& text, const char* format, Values... values) {
  char line[256];
  std::snprintf(line, sizeof line, format, values...);
  text += line;
}

// NOLINTBEGIN(cert-err34-c): these read what to_text() wrote
bool read_process(const char* line, Process& process) {
  char uuid[48];
  if (std::sscanf(line, "process %47s %d %" SCNu64 " %d", uuid, &process.pid, &process.memory_mib,
                  &process.utilization) != 4) {
    return false;
  }
  process.uuid = uuid;
  return true;
}

void read_line(const char* line, Machine& machine) {
  char word[48];
  char model[96];
  Card card;
  int number = 0;
  if (std::sscanf(line, "card %47s %d %d %d %d %" SCNu64 " %" SCNu64 " %95[^\n]", word, &card.bus,
                  &card.minor, &card.numa, &card.speed, &card.memory_mib, &card.other_memory_mib,
                  model) == 8) {
    card.uuid = word;
    card.model = model;
    machine.cards.push_back(card);
  } else if (std::sscanf(line, "instance %47s %d", word, &number) == 2 && !machine.cards.empty()) {
    machine.cards.back().instances.push_back({word, number});
  } else if (std::sscanf(line, "state %47s", word) == 1 && !machine.cards.empty()) {
    machine.cards.back().state = word;
  } else if (std::string_view(line) == "jetson\n") {
    machine.is_jetson = true;
  } else if (std::string_view(line) == "several-instances\n") {
    machine.shows_several_instances = true;
  } else if (std::sscanf(line, "driver %d %d %47s", &machine.cuda_version, &number, word) == 3) {
    machine.exclusive = number != 0;
    machine.fault = word;
  }
}
// NOLINTEND(cert-err34-c)

void append_process(std::string& text, const Process& process) {
  append(text, "process %s %d %" PRIu64 " %d\n", process.uuid.c_str(), process.pid, process.memory_mib,
         process.utilization);
}

// The processes in one of the node's files, read again when it has changed.
class ProcessFile {
 public:
  explicit ProcessFile(const char* name) : name_(name) {}

  const std::vector<Process>& read() {
    struct stat status {};
    stat(under_root(name_).c_str(), &status);
    const Version version{status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
    if (std::exchange(version_, version) == version) return processes_;
    processes_.clear();
    for_each_line(name_, [&](const char* line) {
      Process process;
      if (read_process(line, process)) processes_.push_back(process);
    });
    return processes_;
  }

 private:
  using Version = std::array<int64_t, 3>;
  const char* name_;
  Version version_{};
  std::vector<Process> processes_;
};

}  // namespace

std::string Card::bus_id() const {
  std::string text;
  append(text, "0000:%02x:00.0", bus);
  return text;
}

std::string Machine::to_text() const {
  std::string text;
  append(text, "driver %d %d %s\n", cuda_version, exclusive ? 1 : 0, fault.c_str());
  if (is_jetson) text += "jetson\n";
  for (const Card& card : cards) {
    append(text, "card %s %d %d %d %d %" PRIu64 " %" PRIu64 " %s\n", card.uuid.c_str(), card.bus, card.minor,
           card.numa, card.speed, card.memory_mib, card.other_memory_mib, card.model.c_str());
    if (card.state != "good") append(text, "state %s\n", card.state.c_str());
    for (const Instance& instance : card.instances)
      append(text, "instance %s %d\n", instance.uuid.c_str(), instance.gpu_instance);
  }
  for (const Process& process : processes) append_process(text, process);
  return text;
}

Machine Machine::load() {
  Machine machine;
  for_each_line("/machine", [&](const char* line) { read_line(line, machine); });
  std::erase_if(machine.cards, [](const Card& card) {
    return card.state == "dead" || card.state == "excluded" || !can_open(card);
  });
  return machine;
}

void log_context(const std::string& uuid) {
  std::string line;
  append_process(line, {uuid, getpid(), kContextMib, 0});
  append_to_file("/contexts", line);
}

bool can_open(const Card& card) { return access(device_file(card).c_str(), R_OK | W_OK) == 0; }

std::vector<Process> running_processes() {
  thread_local ProcessFile described{"/machine"};
  thread_local ProcessFile with_context{"/contexts"};
  std::vector<Process> processes = with_context.read();
  std::erase_if(processes,
                [](const Process& process) { return kill(process.pid, 0) != 0 && errno != EPERM; });
  const std::vector<Process>& others = described.read();
  processes.insert(processes.end(), others.begin(), others.end());
  return processes;
}

}  // namespace sim
