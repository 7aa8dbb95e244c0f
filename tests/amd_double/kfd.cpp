// /dev/kfd, as linux/kfd_ioctl.h describes it.
#include <linux/kfd_ioctl.h>
#include <unistd.h>

#include <atomic>
#include <ctime>

#include "driver.h"

namespace amd_double {
namespace {

// Offsets for mmap. The double maps plain memory, whatever they are.
constexpr uint64_t kSomeOffset = 4096;
constexpr uint64_t kDoorbellOffset = uint64_t{1} << 32;

std::atomic<uint32_t> last_handle;
std::atomic<uint32_t> last_event;

// The address ranges that the kernel gives a process on gfx9 and later.
void answer(kfd_ioctl_get_process_apertures_new_args& call) {
  constexpr uint64_t kLocalData = uint64_t{1} << 48;
  constexpr uint64_t kScratch = uint64_t{2} << 48;
  constexpr uint64_t kLastOfEach = 0xffffffff;
  const std::vector<Node> gpus = nodes();
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto* apertures = reinterpret_cast<kfd_process_device_apertures*>(call.kfd_process_device_apertures_ptr);
  for (size_t i = 0; i < gpus.size() && i < call.num_of_nodes; ++i)
    apertures[i] = {kLocalData, kLocalData + kLastOfEach, kScratch,   kScratch + kLastOfEach,
                    0x10000,    (uint64_t{1} << 47) - 1,  gpus[i].id, 0};
  if (call.num_of_nodes == 0 || call.num_of_nodes > gpus.size()) call.num_of_nodes = gpus.size();
}

void answer(kfd_ioctl_get_version_args& call) { call = {1, 18}; }

void answer(kfd_ioctl_get_clock_counters_args& call) {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  call.system_clock_freq = 1'000'000'000;
  call.gpu_clock_counter = call.cpu_clock_counter = call.system_clock_counter =
      now.tv_sec * call.system_clock_freq + now.tv_nsec;
}

void answer(kfd_ioctl_alloc_memory_of_gpu_args& call) {
  call.handle = uint64_t{call.gpu_id} << 32 | ++last_handle;
  call.mmap_offset = kSomeOffset;
  if ((call.flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM) != 0) add_memory(call.gpu_id, call.handle, call.size);
}

void answer(kfd_ioctl_free_memory_of_gpu_args& call) { remove_memory(call.handle); }

void answer(kfd_ioctl_map_memory_to_gpu_args& call) { call.n_success = call.n_devices; }
void answer(kfd_ioctl_unmap_memory_from_gpu_args& call) { call.n_success = call.n_devices; }

void answer(kfd_ioctl_create_event_args& call) {
  call.event_id = call.event_slot_index = call.event_trigger_data = ++last_event % KFD_SIGNAL_EVENT_LIMIT;
  call.event_page_offset = kSomeOffset;
}

// Nothing ever runs, so no event comes.
void answer(kfd_ioctl_wait_events_args& call) {
  usleep(5000);
  call.wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
}

// A negative value only asks.
void answer(kfd_ioctl_set_xnack_mode_args& call) { call.xnack_enabled = call.xnack_enabled > 0 ? 1 : 0; }
void answer(kfd_ioctl_get_available_memory_args& call) { call.available = available_memory(call.gpu_id); }

void answer(kfd_ioctl_create_queue_args& call) {
  call.queue_id = ++last_handle;
  call.doorbell_offset = kDoorbellOffset;
}

template <typename Arguments>
void answer_as(void* arguments) {
  answer(*static_cast<Arguments*>(arguments));
}

}  // namespace

void call_kfd(unsigned number, void* arguments) {
  const struct {
    unsigned long request;
    void (*answer)(void*);
  } calls[] = {
      {AMDKFD_IOC_GET_VERSION, answer_as<kfd_ioctl_get_version_args>},
      {AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, answer_as<kfd_ioctl_get_process_apertures_new_args>},
      {AMDKFD_IOC_GET_CLOCK_COUNTERS, answer_as<kfd_ioctl_get_clock_counters_args>},
      {AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, answer_as<kfd_ioctl_alloc_memory_of_gpu_args>},
      {AMDKFD_IOC_FREE_MEMORY_OF_GPU, answer_as<kfd_ioctl_free_memory_of_gpu_args>},
      {AMDKFD_IOC_MAP_MEMORY_TO_GPU, answer_as<kfd_ioctl_map_memory_to_gpu_args>},
      {AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, answer_as<kfd_ioctl_unmap_memory_from_gpu_args>},
      {AMDKFD_IOC_CREATE_EVENT, answer_as<kfd_ioctl_create_event_args>},
      {AMDKFD_IOC_WAIT_EVENTS, answer_as<kfd_ioctl_wait_events_args>},
      {AMDKFD_IOC_SET_XNACK_MODE, answer_as<kfd_ioctl_set_xnack_mode_args>},
      {AMDKFD_IOC_AVAILABLE_MEMORY, answer_as<kfd_ioctl_get_available_memory_args>},
      {AMDKFD_IOC_CREATE_QUEUE, answer_as<kfd_ioctl_create_queue_args>},
  };
  for (const auto& call : calls) {
    if (_IOC_NR(call.request) == number) call.answer(arguments);
  }
}

}  // namespace amd_double
