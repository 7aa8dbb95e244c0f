#include <fmt/format.h>

#include <map>

#include "commands/common/faults.h"
#include "commands/leases/short_commands.h"
#include "commands/leases/status_forms.h"
#include "model/quantities.h"

namespace gpushim::cli {
namespace {

using lease::Kind;

// The last column is filled in once the others have shown how much room they leave.
struct Row {
  std::vector<std::string> cells;
  std::string remark = {};
  string_view command = {};
};

std::string lay_out(const std::vector<std::string>& titles, const std::vector<Row>& rows,
                    const std::vector<string_view>& commands) {
  std::vector<std::vector<std::string>> table(1);
  for (const std::string& title : titles) table[0].push_back(paint(Colour::faint, title));
  for (const Row& row : rows) table.push_back(row.cells);
  const std::string without_commands = format_table(table);
  const size_t used =
      display_width(head(without_commands, without_commands.find('\n'))) - titles.back().size();
  constexpr size_t kLeastRoom = 16;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (rows[i].cells.size() + 1 < titles.size()) continue;
    const size_t taken = used + display_width(rows[i].remark);
    const size_t room = std::max(terminal_columns().value_or(SIZE_MAX), taken + kLeastRoom) - taken;
    table[i + 1].push_back(rows[i].remark + shorten_command(rows[i].command, commands, room));
  }
  return format_table(table);
}

double gibibytes(uint64_t bytes) { return static_cast<double>(bytes) / (1 << 30); }

std::string memory_bar(const GpuLoad& load) {
  constexpr size_t kCells = 8;
  if (!load.known || load.memory_total == 0) return "-";
  const size_t used =
      std::min<size_t>(kCells, (load.memory_used * kCells + load.memory_total * 9 / 10) / load.memory_total);
  return fmt::format("{}{} {:4.1f}/{:.0f}G",
                     paint(used >= kCells - 1 ? Colour::red : Colour::cyan, std::string(used, '#')),
                     paint(Colour::faint, std::string(kCells - used, '.')), gibibytes(load.memory_used),
                     gibibytes(load.memory_total));
}

std::string short_size(uint64_t bytes) { return fmt::format("{:.1f}G", gibibytes(bytes)); }

// With --memory, its limit follows.
std::string memory_of(const LeaseReport& lease) {
  const std::string used = lease.memory_used ? short_size(*lease.memory_used) : "-";
  return lease.details.memory > 0 ? fmt::format("{}/{:.3g}G", used, gibibytes(lease.details.memory)) : used;
}

std::string label_of(string_view name) {
  return name.empty() ? "" : paint(Colour::bold, printable(name)) + ": ";
}
std::string idle_mark(bool is_idle) { return is_idle ? paint(Colour::yellow, "idle") + ' ' : ""; }

std::string time_left_of(const LeaseReport& lease) {
  if (lease.details.seconds_allowed == 0) return "";
  const int64_t left = lease.details.until - sys::unix_time();
  return paint(Colour::cyan, fmt::format("{} left", describe_duration(left).view())) + ' ';
}

// Empty for a lease that has a command to show.
std::string describe_kind(const LeaseReport& lease) {
  const int64_t left = lease.details.until - sys::unix_time();
  switch (lease.claim.kind) {
    case Kind::reservation:
      return lease.details.until > 0 ? fmt::format("reserved, {} left", describe_duration(left).view())
                                     : "reserved until released";
    case Kind::legacy: return "the old gpu_lock";
    case Kind::newer: return "a newer gpushim";
    case Kind::nameless: return "a job whose lease file was deleted";
    case Kind::blanket: return "a lock on the lease directory itself";
    default: return "";
  }
}

std::string pid_text(int pid) { return pid > 0 ? std::to_string(pid) : "-"; }
std::string user_text(const std::string& user) {
  return user.empty() ? "?" : paint(Colour::bold, printable(user));
}

// The columns from USER on.
std::vector<Row> occupants(const GpuReport& report, bool lists_all) {
  constexpr size_t kMostLeases = 8;
  std::vector<Row> rows;
  for (const LeaseReport& lease : report.leases) {
    if (!lists_all && rows.size() == kMostLeases - 1 && report.leases.size() > kMostLeases) {
      rows.push_back(
          {{"", "", "", "", "", ""},
           paint(Colour::faint, fmt::format("and {} more; see --all", report.leases.size() - rows.size()))});
      break;
    }
    const std::string kind = describe_kind(lease);
    const char* const excess = lease.details.memory > 0 ? "over its limit" : "over its share";
    const std::string remark = (lease.is_over_share ? paint(Colour::red, excess) + ' ' : "") +
                               idle_mark(lease.idle) + time_left_of(lease) + label_of(lease.details.name) +
                               label_of(lease.notebook) +
                               (lease.claim.kind == Kind::usage ? paint(Colour::cyan, "rank: ")
                                : kind.empty()                  ? ""
                                                                : paint(Colour::cyan, kind));
    rows.push_back({{user_text(lease.user), pid_text(std::max(lease.details.pid, lease.locker)),
                     std::string(describe_share(lease.claim.share)), memory_of(lease),
                     lease.age < 0 ? "-" : std::string(describe_duration(lease.age)),
                     lease.uid ? shown_id(lease.claim.id, lease.details) : "-"},
                    remark,
                    kind.empty() ? lease.details.command : ""});
  }
  for (const ProcessReport& process : report.processes) {
    if (!process.leased)
      rows.push_back(
          {{user_text(process.user), pid_text(process.pid), "-",
            process.memory > 0 ? short_size(process.memory) : "-", "-", "-"},
           paint(Colour::red, "no lease") + ' ' + idle_mark(process.idle) + label_of(process.notebook),
           process.command});
  }
  if (rows.empty() && report.load.has_work())
    rows.push_back({{"?", "-", "-", short_size(report.load.unlisted_memory()), "-", "-"},
                    paint(Colour::red, "no lease") + " and not listed, as from a container"});
  if (rows.empty() && report.kept_for)
    rows.push_back({{user_text(report.kept_for->user), "-", "-", "-", "-", report.kept_for->id},
                    paint(Colour::cyan, "kept for this waiter")});
  if (rows.empty()) rows.push_back({{paint(Colour::green, "free")}});
  return rows;
}

std::string model_of(const Gpu& gpu) {
  string_view model = gpu.model;
  if (has_prefix(model, "NVIDIA ") || has_prefix(model, "AMD ")) take_until(model, ' ');
  return printable(model);
}

// On a terminal, a model that all GPUs have is named once, which leaves its column to the commands.
std::string common_model(const Occupancy& occupancy) {
  const auto differs = [&](const GpuReport& report) {
    return report.gpu->model != occupancy.gpus[0].gpu->model;
  };
  return terminal_columns() && !occupancy.gpus.empty() && std::ranges::none_of(occupancy.gpus, differs)
             ? model_of(*occupancy.gpus[0].gpu)
             : "";
}

std::string draw_gpus(const Occupancy& occupancy, bool lists_all, const std::vector<string_view>& commands) {
  const bool shows_models = common_model(occupancy).empty();
  std::vector<std::string> titles = {"GPU",   "MEMORY", "UTIL", "USER", "PID",
                                     "SHARE", "USES",   "AGE",  "ID",   "COMMAND"};
  if (shows_models) titles.insert(titles.begin() + 1, "MODEL");
  std::vector<Row> rows;
  for (const GpuReport& report : occupancy.gpus) {
    const Gpu& gpu = *report.gpu;
    std::vector<std::string> left = {
        gpu.is_mig ? fmt::format("{} {}", gpu.index, head(gpu.full_uuid(), 12)) : std::to_string(gpu.index),
        memory_bar(report.load),
        report.load.utilization < 0 ? "   -" : fmt::format("{:3}%", report.load.utilization)};
    if (shows_models) left.insert(left.begin() + 1, model_of(gpu));
    for (Row row : occupants(report, lists_all)) {
      row.cells.insert(row.cells.begin(), left.begin(), left.end());
      left.assign(left.size(), "");
      rows.push_back(row);
    }
  }
  std::string text = lay_out(titles, rows, commands);
  for (const GpuReport& report : occupancy.unusable) {
    const Gpu& gpu = *report.gpu;
    text +=
        fmt::format("{} {} {} {}{}\n", paint(Colour::red, "unusable:"), gpu.bus_id.view(), model_of(gpu),
                    words_for(gpu.fault).what,
                    report.leases.empty() ? "" : ", and is leased by " + user_text(report.leases[0].user));
  }
  return text;
}

Row row_of(const WaiterReport& waiter, const std::string& place) {
  const lease::Details& details = waiter.details;
  return {{place, user_text(waiter.user), pid_text(details.pid),
           std::string(LeaseRequest{details.gpus, details.share, 0, details.memory}.describe()),
           std::string(describe_duration(waiter.age)), shown_id(lease::id_of(waiter.ticket), details)},
          (waiter.stopped ? paint(Colour::yellow, "stopped") + ' ' : "") + label_of(details.name),
          details.command};
}

// Users take turns, so this is the order in which the waiters would be served if more GPUs came free.
std::vector<WaiterReport> in_likely_order(const Occupancy& occupancy) {
  std::map<std::string, uint64_t> held;
  for (const GpuReport& report : occupancy.gpus) {
    for (const auto& [user, share] : report.shares_by_user) held[user] += share;
  }
  std::multimap<uint64_t, const WaiterReport*> by_held;
  for (const bool goes_first : {true, false}) {
    for (const WaiterReport& waiter : occupancy.queue) {
      if (waiter.details.goes_first != goes_first) continue;
      by_held.emplace(held[waiter.user], &waiter);
      held[waiter.user] += uint64_t{waiter.details.share} * waiter.details.gpus;
    }
  }
  std::vector<WaiterReport> queue;
  queue.reserve(by_held.size());
  for (const auto& [share, waiter] : by_held) queue.push_back(*waiter);
  return queue;
}

std::string draw_queue(const std::vector<WaiterReport>& queue, bool lists_all,
                       const std::vector<string_view>& commands) {
  constexpr size_t kLongestUnfolded = 10;
  if (queue.empty()) return "";
  const bool is_folded = !lists_all && queue.size() > kLongestUnfolded;
  std::map<uid_t, int> jobs;
  for (const WaiterReport& waiter : queue) ++jobs[waiter.uid];
  std::vector<Row> rows;
  for (const WaiterReport& waiter : queue) {
    if (!is_folded) {
      rows.push_back(row_of(waiter, std::to_string(rows.size() + 1)));
    } else if (const int count = std::exchange(jobs[waiter.uid], 0)) {
      rows.push_back(row_of(waiter, fmt::format("{} job{}", count, count == 1 ? "" : "s")));
    }
  }
  return '\n' + lay_out({"QUEUE", "USER", "PID", "WANTS", "WAITED", "ID", "COMMAND"}, rows, commands) +
         (is_folded
              ? paint(Colour::faint,
                      "Each user's next job is shown. --mine lists all of yours, and --all everyone's.") +
                    '\n'
              : "");
}

// A sample is enough to tell which words of a sweep vary.
std::vector<string_view> commands_of(const Occupancy& occupancy) {
  constexpr size_t kSample = 200;
  std::vector<string_view> commands;
  for (const GpuReport& report : occupancy.gpus) {
    for (const LeaseReport& lease : report.leases) commands.push_back(lease.details.command);
  }
  for (size_t i = 0; i < occupancy.queue.size(); i += 1 + occupancy.queue.size() / kSample)
    commands.push_back(occupancy.queue[i].details.command);
  return commands;
}

}  // namespace

std::string draw_status(const Occupancy& occupancy, bool lists_all) {
  char time[32];
  const std::time_t now = std::time(nullptr);
  std::strftime(time, sizeof time, "%F %T", std::localtime(&now));
  const std::string model = common_model(occupancy);
  const std::vector<string_view> commands = commands_of(occupancy);
  return fit_to_terminal(fmt::format("{}{}  {}{}\n{}{}", paint(Colour::bold, printable(sys::host_name())),
                                     is_simulated() ? " (simulated)" : "", time,
                                     model.empty() ? "" : "  " + model,
                                     draw_gpus(occupancy, lists_all, commands),
                                     draw_queue(in_likely_order(occupancy), lists_all, commands)));
}

}  // namespace gpushim::cli
