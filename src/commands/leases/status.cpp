// gpushim status
#include <fmt/format.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "commands/common/commands.h"
#include "commands/common/people.h"
#include "commands/leases/status_forms.h"
#include "model/quantities.h"

namespace gpushim::cli {
namespace {

// A GPU on which the user has nothing is left out, since it would look free.
void keep_only_own(Occupancy& occupancy) {
  for (GpuReport& report : occupancy.gpus) {
    std::erase_if(report.leases, [](const LeaseReport& lease) { return lease.uid != sys::uid(); });
    std::erase_if(report.shares_by_user,
                  [](const auto& share) { return share.first != user_name(sys::uid()); });
    std::erase_if(report.processes,
                  [](const ProcessReport& process) { return process.user != user_name(sys::uid()); });
  }
  std::erase_if(occupancy.gpus,
                [](const GpuReport& report) { return report.leases.empty() && report.processes.empty(); });
  std::erase_if(occupancy.queue, [](const WaiterReport& waiter) { return waiter.uid != sys::uid(); });
}

}  // namespace

int run_status(const StatusOptions& options, bool json) {
  const std::optional<std::string>& watch = options.watch;
  const auto interval = parse_duration(watch.value_or("").empty() ? "1" : clean_value(*watch));
  if (interval.value_or(0) <= 0)
    throw Failure(
        fmt::format("--watch '{}' is not valid; use a duration such as 2 or 0.5", watch.value_or("")));
  const OwnPool own(Purpose::look_at_node);
  for (bool first = true;; first = false) {
    sys::Scratch round;
    Occupancy occupancy = read_occupancy(round, own);
    if (options.mine) keep_only_own(occupancy);
    if (json) {
      print_json(status_as_json(occupancy));
    } else if (options.prometheus) {
      print(status_as_metrics(occupancy));
    } else {
      const char* separator = !watch ? "" : isatty(STDOUT_FILENO) != 0 ? "\033[H\033[J" : first ? "" : "\n";
      print(separator + draw_status(occupancy, options.mine || options.unfolded));
    }
    if (!watch) return 0;
    sys::sleep(*interval);
  }
}

}  // namespace gpushim::cli
