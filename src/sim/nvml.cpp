// A simulated libnvidia-ml.so.1. Like the real one, it ignores CUDA_VISIBLE_DEVICES.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <utility>

#include "sim/enumeration.h"

namespace {

struct Library {
  sim::Machine machine = sim::Machine::load();
  std::vector<sim::Device> devices;

  Library() {
    for (const sim::Card& card : machine.cards) {
      devices.push_back({&card, nullptr});
      for (const sim::Instance& instance : card.instances) devices.push_back({&card, &instance});
    }
    // Parses the node's files now. Otherwise bench/ would charge that to gpushim, at its first query.
    sim::running_processes();
  }
};

std::atomic<int> users;

Library& library() { return sim::only<Library>(); }

template <typename Predicate>
nvmlReturn_t find_device(nvmlDevice_t* handle, nvmlReturn_t otherwise, Predicate matches) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  const auto found = std::find_if(library().devices.begin(), library().devices.end(), matches);
  if (found == library().devices.end()) return otherwise;
  if (found->card->state == "lost") return NVML_ERROR_GPU_IS_LOST;
  if (!sim::can_open(*found->card)) return NVML_ERROR_NO_PERMISSION;
  *handle = reinterpret_cast<nvmlDevice_t>(&*found);
  return NVML_SUCCESS;
}

template <typename Action>
nvmlReturn_t with_device(nvmlDevice_t handle, Action action) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  return handle == nullptr ? NVML_ERROR_INVALID_ARGUMENT
                           : action(*reinterpret_cast<const sim::Device*>(handle));
}

template <typename Output, typename Value>
nvmlReturn_t answer(Output* output, Value value) {
  *output = static_cast<Output>(value);
  return NVML_SUCCESS;
}

nvmlReturn_t answer_text(char* output, unsigned length, const std::string& text) {
  if (text.size() >= length) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::memcpy(output, text.c_str(), text.size() + 1);
  return NVML_SUCCESS;
}

std::string uuid_of(const sim::Device& device) {
  return device.uuid().substr(library().machine.is_jetson ? 4 : 0);
}

std::vector<sim::Process> processes_on(const sim::Device& device) {
  std::vector<sim::Process> processes = sim::running_processes();
  std::erase_if(processes, [&](const sim::Process& process) { return process.uuid != device.uuid(); });
  return processes;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

nvmlReturn_t nvmlInit_v2() {
  if (library().machine.fault == "no-nvml") return NVML_ERROR_DRIVER_NOT_LOADED;
  if (library().machine.fault == "mismatch") return NVML_ERROR_LIB_RM_VERSION_MISMATCH;
  ++users;
  return NVML_SUCCESS;
}
nvmlReturn_t nvmlInit() { return nvmlInit_v2(); }
nvmlReturn_t nvmlInitWithFlags(unsigned /*flags*/) { return nvmlInit_v2(); }

nvmlReturn_t nvmlShutdown() {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  --users;
  return NVML_SUCCESS;
}

const char* nvmlErrorString(nvmlReturn_t result) {
  return result == NVML_SUCCESS ? "Success" : "Simulated error";
}
nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned length) {
  return answer_text(version, length, "999.0");
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  return users == 0 ? NVML_ERROR_UNINITIALIZED : answer(count, library().machine.cards.size());
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* handle) {
  return find_device(handle, NVML_ERROR_INVALID_ARGUMENT,
                     [&](const sim::Device& d) { return d.card - library().machine.cards.data() == index; });
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* handle) {
  return find_device(handle, NVML_ERROR_NOT_FOUND, [&](const sim::Device& d) { return uuid_of(d) == uuid; });
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* bus_id, nvmlDevice_t* handle) {
  return find_device(handle, NVML_ERROR_NOT_FOUND,
                     [&](const sim::Device& d) { return d.card->bus_id() == bus_id; });
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t card, unsigned index, nvmlDevice_t* handle) {
  return with_device(card, [&](const sim::Device& parent) {
    return find_device(handle, NVML_ERROR_NOT_FOUND, [&](const sim::Device& d) {
      return d.card == parent.card && d.instance != nullptr && d.instance - d.card->instances.data() == index;
    });
  });
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t handle, char* uuid, unsigned length) {
  return with_device(handle, [&](const sim::Device& d) { return answer_text(uuid, length, uuid_of(d)); });
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t handle, char* name, unsigned length) {
  return with_device(handle, [&](const sim::Device& d) {
    return answer_text(name, length, d.card->model + (d.instance != nullptr ? " MIG" : ""));
  });
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t handle, unsigned* minor) {
  return with_device(handle, [&](const sim::Device& d) { return answer(minor, d.card->minor); });
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t handle, nvmlPciInfo_t* pci) {
  return with_device(handle, [&](const sim::Device& d) {
    if (library().machine.is_jetson) return NVML_ERROR_NOT_SUPPORTED;
    *pci = {};
    std::snprintf(pci->busId, sizeof pci->busId, "00000000:%02X:00.0", d.card->bus);
    return answer(&pci->bus, d.card->bus);
  });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t handle, nvmlMemory_t* memory) {
  return with_device(handle, [&](const sim::Device& d) {
    const uint64_t total = d.card->memory_mib / (d.instance != nullptr ? d.card->instances.size() : 1);
    uint64_t used = d.instance != nullptr ? 0 : d.card->other_memory_mib;
    for (const sim::Process& process : processes_on(d)) used += process.memory_mib;
    used = std::min(used, total);
    *memory = {total * sim::kMebibyte, (total - used) * sim::kMebibyte, used * sim::kMebibyte};
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t handle, nvmlUtilization_t* rates) {
  return with_device(handle, [&](const sim::Device& d) {
    if (!d.card->instances.empty()) return NVML_ERROR_NOT_SUPPORTED;
    *rates = {};
    for (const sim::Process& process : processes_on(d))
      rates->gpu = std::min(100U, rates->gpu + process.utilization);
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t handle, nvmlProcessUtilizationSample_t* samples,
                                             unsigned* count, unsigned long long /*since*/) {
  return with_device(handle, [&](const sim::Device& d) {
    if (!d.card->instances.empty()) return NVML_ERROR_NOT_SUPPORTED;
    std::vector<sim::Process> processes = processes_on(d);
    std::erase_if(processes, [](const sim::Process& process) { return process.utilization == 0; });
    if (processes.empty()) return NVML_ERROR_NOT_FOUND;
    if (std::exchange(*count, static_cast<unsigned>(processes.size())) < processes.size() ||
        samples == nullptr)
      return NVML_ERROR_INSUFFICIENT_SIZE;
    for (const sim::Process& process : processes)
      *samples++ = {
          static_cast<unsigned>(process.pid), 0, static_cast<unsigned>(process.utilization), 0, 0, 0};
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t handle, unsigned* count,
                                                     nvmlProcessInfo_v2_t* found) {
  return with_device(handle, [&](const sim::Device& d) {
    const std::vector<sim::Process> processes = processes_on(d);
    if (std::exchange(*count, static_cast<unsigned>(processes.size())) < processes.size())
      return NVML_ERROR_INSUFFICIENT_SIZE;
    for (const sim::Process& process : processes) {
      *found++ = {static_cast<unsigned>(process.pid), process.memory_mib * sim::kMebibyte, ~0U, ~0U};
    }
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetComputeMode(nvmlDevice_t handle, nvmlComputeMode_t* mode) {
  return with_device(handle, [&](const sim::Device&) {
    return answer(
        mode, library().machine.exclusive ? NVML_COMPUTEMODE_EXCLUSIVE_PROCESS : NVML_COMPUTEMODE_DEFAULT);
  });
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t handle, unsigned* current, unsigned* pending) {
  return with_device(handle, [&](const sim::Device& d) {
    *pending = d.card->instances.empty() && d.card->state != "mig" ? NVML_DEVICE_MIG_DISABLE
                                                                   : NVML_DEVICE_MIG_ENABLE;
    return answer(current, *pending);
  });
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t handle, unsigned* count) {
  return with_device(handle, [&](const sim::Device&) { return answer(count, 7); });
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t handle, unsigned* id) {
  return with_device(handle, [&](const sim::Device& d) {
    return d.instance != nullptr ? answer(id, d.instance->gpu_instance) : NVML_ERROR_NOT_SUPPORTED;
  });
}

nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t handle, unsigned* id) {
  return with_device(handle, [&](const sim::Device& d) {
    return d.instance != nullptr ? answer(id, 0) : NVML_ERROR_NOT_SUPPORTED;
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
}
#pragma GCC visibility pop
