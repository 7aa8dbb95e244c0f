#include "render_methods.h"

#include <atomic>

#include "render_addresses.h"

namespace kernel_double {

void RenderExecutor::store(NvU64 address, NvU32 value) const {
  if (NvU32* word = render_word_at(gpu_, address)) std::atomic_ref(*word).store(value);
}

void RenderExecutor::execute(const Method& method, Nvc56fControl& marks) {
  if (method.address >= kFirstEngineRegister) return execute_on_engine(method);
  channel_[method.address] = method.value;
  if (method.address == NVC56F_SET_REFERENCE) marks.Reference = method.value;
  const std::optional<Semaphore> semaphore = semaphore_of(method, channel_);
  if (!semaphore || semaphore->operation != NVC56F_SEM_EXECUTE_OPERATION_RELEASE) return;
  if (semaphore->is_wide) store(semaphore->address + sizeof(NvU32), semaphore->payload >> 32);
  store(semaphore->address, semaphore->payload);
}

// The 3D engine has its semaphore and its notifier where the compute engine has them.
void RenderExecutor::execute_on_engine(const Method& method) {
  Registers& engine = engines_[method.subchannel];
  engine[method.address] = method.value;
  if (method.subchannel == NVA06F_SUBCHANNEL_COPY_ENGINE) {
    if (method.address == NVC6B5_LAUNCH_DMA &&
        REF_VAL(NVC6B5_LAUNCH_DMA_SEMAPHORE_TYPE, method.value) != NVC6B5_LAUNCH_DMA_SEMAPHORE_TYPE_NONE)
      store(engine.pair(NVC6B5_SET_SEMAPHORE_A, NVC6B5_SET_SEMAPHORE_B),
            engine[NVC6B5_SET_SEMAPHORE_PAYLOAD]);
  } else if (method.address == NVC6C0_NOTIFY) {
    // A status of 0 says that the work is done.
    store(engine.pair(NVC6C0_SET_NOTIFY_A, NVC6C0_SET_NOTIFY_B) + offsetof(NvNotification, info16), 0);
  } else if (method.address == NVC6C0_SET_REPORT_SEMAPHORE_D &&
             REF_VAL(NVC6C0_SET_REPORT_SEMAPHORE_D_OPERATION, method.value) ==
                 NVC6C0_SET_REPORT_SEMAPHORE_D_OPERATION_RELEASE) {
    store(engine.pair(NVC6C0_SET_REPORT_SEMAPHORE_A, NVC6C0_SET_REPORT_SEMAPHORE_B),
          engine[NVC6C0_SET_REPORT_SEMAPHORE_C]);
  }
}

}  // namespace kernel_double
