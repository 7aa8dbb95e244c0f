#include "interpose/nvidia/device_calls.h"

#include <atomic>

#include "interpose/host/device_advice.h"
#include "interpose/host/real_dlsym.h"
#include "interpose/host/session.h"
#include "interpose/host/threads.h"
#include "interpose/nvidia/contexts.h"
#include "known/vendors/nvidia.h"

namespace gpushim::device_calls {
namespace {

class Cuda final : public session::HookedDriver {
 public:
  explicit Cuda(const Driver& driver, decltype(&cuInit) next_init = nullptr, unsigned flags = 0)
      : driver_(driver), next_init_(next_init), flags_(flags) {}

  const Vendor& vendor() const override { return nvidia::kVendor; }
  bool is_running() const override { return driver_.is_running(); }

  DriverAnswer::State start() override {
    if (next_init_ != nullptr) result_ = next_init_(flags_);
    if (result_ == CUDA_SUCCESS) return DriverAnswer::running;
    return result_ == CUDA_ERROR_NO_DEVICE ? DriverAnswer::found_no_gpu : DriverAnswer::none;
  }

  std::optional<Span<ShownDevice>> list_devices(Arena& arena) const override {
    List<ShownDevice> devices(arena);
    if (driver_.list_devices(devices) != CUDA_SUCCESS) return {};
    return devices;
  }

  CUresult result() const { return result_; }

 private:
  const Driver& driver_;
  decltype(&cuInit) next_init_;
  unsigned flags_;
  CUresult result_ = CUDA_SUCCESS;
};

void on_log(void* /*data*/, int /*level*/, char* message, size_t length) {
  if (has_part({message, length}, "Invalid device")) device_advice::on_bad_device();
}

void watch_for_failure(const Driver& driver) {
  if (!device_advice::watch_exit()) return;
  const QuietLookups quiet;
  void* handle = nullptr;
  if (threads::prepare() && driver.listen_to_log != nullptr) driver.listen_to_log(on_log, nullptr, &handle);
}

Agreement settle_agreement(const Driver& driver) {
  Cuda cuda(driver);
  const Agreement agreement = session::settle_agreement(cuda);
  contexts::check_at_exit(driver);
  return agreement;
}

// A program that walks through the devices until it gets an error is not looking for its own.
void notice_device_request(int ordinal, CUresult result) {
  static std::atomic<int> next_in_walk;
  const bool is_walking = next_in_walk.exchange(ordinal + 1) == ordinal;
  if (result == CUDA_ERROR_INVALID_DEVICE && ordinal > 0 && !is_walking)
    device_advice::on_missing_device(ordinal);
}

}  // namespace

CUresult init(const Driver& driver, decltype(&cuInit) next, unsigned flags) {
  Cuda cuda(driver, next, flags);
  const Outcome outcome = session::bind_and_start(cuda);
  if (is_failure(outcome))
    return outcome == Outcome::refused ? CUDA_ERROR_NO_DEVICE : CUDA_ERROR_OUT_OF_MEMORY;
  contexts::check_at_exit(driver);
  watch_for_failure(driver);
  return cuda.result();
}

CUresult device_count(const Driver& driver, decltype(&cuDeviceGetCount) next, int* count) {
  const Agreement settled = settle_agreement(driver);
  if (settled == Agreement::wrong) return CUDA_ERROR_NO_DEVICE;
  const CUresult result = next(count);
  if (settled == Agreement::filtered && result == CUDA_SUCCESS)
    *count = count_of(session::presented_ordinals());
  return result;
}

CUresult device_get(const Driver& driver, decltype(&cuDeviceGet) next, CUdevice* device, int ordinal) {
  const Agreement settled = settle_agreement(driver);
  if (settled == Agreement::wrong) return CUDA_ERROR_NO_DEVICE;
  if (settled != Agreement::filtered) {
    const CUresult result = next(device, ordinal);
    notice_device_request(ordinal, result);
    return result;
  }
  const Span<int> presented = session::presented_ordinals();
  if (ordinal < 0 || ordinal >= count_of(presented)) return CUDA_ERROR_INVALID_DEVICE;
  return next(device, presented[ordinal]);
}

}  // namespace gpushim::device_calls
