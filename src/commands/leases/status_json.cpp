#include <nlohmann/json.hpp>

#include "commands/common/faults.h"
#include "commands/leases/status_forms.h"

namespace gpushim::cli {
namespace {

Json pid_or_null(int pid) { return number_or_null(pid > 0 ? pid : -1); }

Json to_json(const GpuReport& report) {
  Json leases = Json::array();
  for (const LeaseReport& lease : report.leases) {
    leases.push_back({{"kind", name_of(lease.claim.kind)},
                      {"id", shown_id(lease.claim.id, lease.details)},
                      {"name", text_or_null(lease.details.name)},
                      {"user", text_or_null(lease.user)},
                      {"uid", lease.uid ? Json(*lease.uid) : Json()},
                      {"pid", pid_or_null(lease.details.pid)},
                      {"command", text_or_null(lease.details.command)},
                      {"share", fraction(lease.claim.share)},
                      {"age_seconds", number_or_null(lease.age)},
                      {"until", number_or_null(lease.details.until > 0 ? lease.details.until : -1)},
                      {"idle", lease.idle},
                      {"notebook", text_or_null(lease.notebook)},
                      {"memory_used_bytes", lease.memory_used ? Json(*lease.memory_used) : Json()},
                      {"memory_limit_bytes", lease.details.memory > 0 ? Json(lease.details.memory) : Json()},
                      {"over_share", lease.is_over_share}});
  }
  Json processes = Json::array();
  for (const ProcessReport& process : report.processes) {
    processes.push_back({{"pid", pid_or_null(process.pid)},
                         {"user", text_or_null(process.user)},
                         {"command", text_or_null(process.command)},
                         {"memory_bytes", process.memory > 0 ? Json(process.memory) : Json()},
                         {"leased", process.leased},
                         {"idle", process.idle},
                         {"notebook", text_or_null(process.notebook)}});
  }
  return {{"index", report.gpu->index},
          {"uuid", report.gpu->full_uuid().view()},
          {"model", report.gpu->model.view()},
          {"bus_id", report.gpu->bus_id.view()},
          {"memory_used_bytes", report.load.known ? Json(report.load.memory_used) : Json()},
          {"memory_total_bytes", report.load.known ? Json(report.load.memory_total) : Json()},
          {"utilization_percent", number_or_null(report.load.utilization)},
          {"kept_for", report.kept_for ? Json(report.kept_for->id) : Json()},
          {"leases", leases},
          {"processes", processes}};
}

}  // namespace

Json status_as_json(const Occupancy& occupancy) {
  Json gpus = Json::array();
  for (const GpuReport& report : occupancy.gpus) gpus.push_back(to_json(report));
  Json unusable = Json::array();
  for (const GpuReport& report : occupancy.unusable) {
    const Gpu& gpu = *report.gpu;
    unusable.push_back({{"uuid", text_or_null(gpu.full_uuid())},
                        {"model", text_or_null(gpu.model)},
                        {"bus_id", gpu.bus_id.view()},
                        {"fault", words_for(gpu.fault).code},
                        {"leases", to_json(report)["leases"]}});
  }
  Json queue = Json::array();
  for (const WaiterReport& waiter : occupancy.queue) {
    Json wanted = Json::array();
    for (const Gpu* gpu : waiter.wanted) wanted.push_back(gpu->full_uuid().view());
    queue.push_back({{"id", shown_id(lease::id_of(waiter.ticket), waiter.details)},
                     {"name", text_or_null(waiter.details.name)},
                     {"user", waiter.user},
                     {"pid", pid_or_null(waiter.details.pid)},
                     {"command", text_or_null(waiter.details.command)},
                     {"gpus", waiter.details.gpus},
                     {"share", waiter.details.memory > 0 ? Json() : Json(fraction(waiter.details.share))},
                     {"age_seconds", waiter.age},
                     {"stopped", waiter.stopped},
                     {"candidates", wanted}});
  }
  return {{"host", sys::host_name().view()},
          {"simulated", is_simulated()},
          {"gpus", gpus},
          {"unusable", unusable},
          {"queue", queue}};
}

}  // namespace gpushim::cli
