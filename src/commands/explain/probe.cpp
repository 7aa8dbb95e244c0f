// gpushim probe
#include <fmt/format.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/sys.h"
#include "bind/environ.h"
#include "commands/common/commands.h"
#include "commands/common/driver_report.h"
#include "commands/common/self.h"

namespace gpushim::cli {
namespace {

void print_as_json(const DriverReport& report, const Vendor& vendor, const std::optional<Rank>& rank) {
  Json devices = Json::array();
  for (const DriverDevice& device : report.devices) {
    devices.push_back(
        {{"cuda", devices.size()}, {"name", device.name}, {"uuid", device.uuid}, {"bus_id", device.bus_id}});
  }
  const char* visible = std::getenv(vendor.list_variable.data());
  print_json(
      {{"host", sys::host_name().view()},
       {"pid", getpid()},
       {"rank", number_or_null(rank ? rank->number : -1)},
       {"simulated", is_simulated()},
       {"driver", text_or_null(report.library)},
       {"cuda_version", report.cuda_version > 0 ? Json(describe_cuda_version(report.cuda_version)) : Json()},
       {"init_result", report.load_error.empty() ? Json(report.init_result) : Json()},
       {"visible_devices", visible != nullptr ? Json(visible) : Json()},
       {"devices", devices}});
}

std::string describe(const DriverReport& report, const Vendor& vendor, const std::string& label) {
  if (!report.load_error.empty()) {
    return fmt::format("{} has no {} driver ({}); run 'gpushim doctor'\n", label, vendor.runtime,
                       printable(report.load_error));
  }
  if (report.devices.empty()) {
    return fmt::format("{} sees no GPU: {} returned {}{}{}; run 'gpushim doctor'\n", label,
                       vendor.translates_lists ? vendor.runtime : "cuInit", report.init_result,
                       report.init_error.empty() ? "" : ", ", report.init_error);
  }
  std::string text = fmt::format("{} sees {} GPU{}", label, report.devices.size(),
                                 report.devices.size() == 1 ? ": " : "s:\n");
  for (size_t i = 0; i < report.devices.size(); ++i) {
    const DriverDevice& device = report.devices[i];
    text += fmt::format("{}cuda:{}  {}  {}  {}\n", report.devices.size() == 1 ? "" : "  ", i, device.bus_id,
                        device.uuid.substr(0, 12), printable(device.name));
  }
  return text;
}

}  // namespace

int run_probe(bool json) {
  const Vendor& vendor = *observe_self().vendor;
  const DriverReport report = ask_driver(vendor);
  const std::optional<Rank> rank = own_rank();
  json ? print_as_json(report, vendor, rank) : print(describe(report, vendor, process_label(rank)));
  return report.devices.empty() ? kExitProblem : 0;
}

}  // namespace gpushim::cli
