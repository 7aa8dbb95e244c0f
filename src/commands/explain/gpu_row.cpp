#include "commands/explain/gpu_row.h"

#include <nlohmann/json.hpp>

#include "node/system/pci.h"

namespace gpushim::cli {

Json GpuRow::to_json(int cuda_number) const {
  return {{"cuda", number_or_null(cuda_number)},
          {"index", number_or_null(index)},
          {"uuid", text_or_null(uuid)},
          {"bus_id", text_or_null(bus_id)},
          {"numa", number_or_null(numa)},
          {"model", text_or_null(model)},
          {"spelling", spelling}};
}

GpuRow describe_gpu(const Facts& facts, int position) {
  const PoolEntry& entry = facts.pool[position];
  GpuRow row;
  row.spelling = entry.spelling;
  if (entry.gpu == nullptr) return row;
  const Gpu& gpu = *entry.gpu;
  return {row.spelling,
          gpu.index,
          numa_node_of(arena(), facts.context.root(), gpu),
          std::string(gpu.full_uuid()),
          std::string(gpu.bus_id),
          std::string(gpu.model)};
}

}  // namespace gpushim::cli
