#include "engine.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "addresses.h"
#include "methods.h"
#include "render_addresses.h"
#include "render_methods.h"

namespace kernel_double {
namespace {

constexpr useconds_t kPauseBetweenRounds = 1000;
// Some semaphores are released by work that is not done here, such as a kernel's own code or the later
// launches of a graph. So a channel gives up waiting for one.
constexpr int kRoundsOfPatience = 30;

class Channel {
 public:
  Channel(const Gpu* gpu, const NV_CHANNEL_ALLOC_PARAMS& parameters, Memory marks)
      : gpu_(gpu),
        ring_(parameters.gpFifoOffset),
        entries_(parameters.gpFifoEntries),
        marks_(std::move(marks)) {
    if (render_word_at(gpu, ring_) != nullptr) renderer_.emplace(gpu);
  }

  // Says whether it got any further.
  bool run() {
    bool has_advanced = false;
    while (step()) has_advanced = true;
    return has_advanced;
  }

  void end_round() { rounds_waited_ += is_waiting_ ? 1 : 0; }

 private:
  Nvc56fControl& marks() const { return *reinterpret_cast<Nvc56fControl*>(marks_.get()); }
  const NvU32* word_at(NvU64 address) const {
    return renderer_ ? render_word_at(gpu_, address) : value_at<NvU32>(address);
  }

  bool step() {
    if (methods_done_ < methods_in_header()) return run_method();
    if (segment_.empty()) return fetch_segment();
    header_ = segment_.front();
    segment_ = segment_.subspan(1);
    methods_done_ = 0;
    return true;
  }

  // A header either holds one method's value itself, or says how many of the following words are values.
  bool is_immediate() const {
    return REF_VAL(NVC56F_DMA_SEC_OP, header_) == NVC56F_DMA_SEC_OP_IMMD_DATA_METHOD;
  }
  NvU32 methods_in_header() const {
    // This kind sets a mask of subdevices, and has no values.
    if (REF_VAL(NVC56F_DMA_SEC_OP, header_) == NVC56F_DMA_SEC_OP_GRP0_USE_TERT) return 0;
    return is_immediate() ? 1 : REF_VAL(NVC56F_DMA_METHOD_COUNT, header_);
  }

  NvU32 next_register() const {
    const NvU32 first = REF_VAL(NVC56F_DMA_METHOD_ADDRESS, header_);
    switch (REF_VAL(NVC56F_DMA_SEC_OP, header_)) {
      case NVC56F_DMA_SEC_OP_INC_METHOD: return first + methods_done_;
      case NVC56F_DMA_SEC_OP_ONE_INC: return first + std::min(methods_done_, 1U);
      default: return first;
    }
  }

  bool run_method() {
    if (!is_immediate() && segment_.empty()) return fetch_segment();
    const Method method = {
        .subchannel = REF_VAL(NVC56F_DMA_METHOD_SUBCHANNEL, header_),
        .address = next_register() * NvU32{sizeof(NvU32)},
        .value = is_immediate() ? REF_VAL(NVC56F_DMA_IMMD_DATA, header_) : segment_.front()};
    is_waiting_ = !renderer_ && executor_.must_wait(method);
    if (is_waiting_ && rounds_waited_ < kRoundsOfPatience) return false;
    if (is_waiting_) trace("gave up waiting for a semaphore");
    is_waiting_ = false;
    rounds_waited_ = 0;
    if (renderer_) {
      renderer_->execute(method, marks());
    } else {
      executor_.execute(method);
    }
    ++methods_done_;
    if (!is_immediate()) segment_ = segment_.subspan(1);
    return true;
  }

  // The graphics drivers use a segment's memory again once these marks have passed it.
  void report_progress(Nvc56fControl& marks) const {
    marks.Get = segment_end_;
    marks.GetHi = segment_end_ >> 32;
    marks.TopLevelGet = segment_end_;
    marks.TopLevelGetHi = segment_end_ >> 32;
  }

  bool fetch_segment() {
    Nvc56fControl& marks = this->marks();
    if (renderer_) report_progress(marks);
    if (next_entry_ == marks.GPPut) return false;
    std::atomic_thread_fence(std::memory_order_acquire);
    const NvU32* entry = word_at(ring_ + NvU64{next_entry_} * NVC56F_GP_ENTRY__SIZE);
    if (entry == nullptr) return false;
    const NvU32 length = REF_VAL(NVC56F_GP_ENTRY1_LENGTH, entry[1]);
    if (length > 0) {
      const NvU64 address = extended_base_ << 40 | NvU64{REF_VAL(NVC56F_GP_ENTRY1_GET_HI, entry[1])} << 32 |
                            NvU64{REF_VAL(NVC56F_GP_ENTRY0_GET, entry[0])} << 2;
      if (const NvU32* words = word_at(address)) segment_ = {words, length};
      segment_end_ = address + length * sizeof(NvU32);
    } else if (REF_VAL(NVC86F_GP_ENTRY1_OPCODE, entry[1]) ==
               NVC86F_GP_ENTRY1_OPCODE_SET_PB_SEGMENT_EXTENDED_BASE) {
      extended_base_ = REF_VAL(NVC86F_GP_ENTRY0_PB_EXTENDED_BASE_OPERAND, entry[0]);
    }
    next_entry_ = (next_entry_ + 1) % entries_;
    marks.GPGet = next_entry_;
    return true;
  }

  const Gpu* gpu_;
  NvU64 ring_;
  NvU32 entries_;
  Memory marks_;
  NvU32 next_entry_ = 0;
  NvU64 extended_base_ = 0;         // the bits of a segment's address that an entry has no room for
  std::span<const NvU32> segment_;  // what is left of it
  NvU64 segment_end_ = 0;
  NvU32 header_ = 0;
  NvU32 methods_done_ = 0;
  bool is_waiting_ = false;
  int rounds_waited_ = 0;
  Executor executor_;
  std::optional<RenderExecutor> renderer_;  // takes its place in a channel of EGL or Vulkan
};

struct Engine {
  std::map<Name, Channel> channels;
  bool has_thread = false;
};

void* poll_channels(void*) {
  for (;; usleep(kPauseBetweenRounds)) {
    const std::lock_guard lock(big_lock());
    run_channels();
    for (auto& [name, channel] : the<Engine>().channels) channel.end_round();
  }
}

// The thread blocks all signals, since the program does not know of it.
void start_thread() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  errno = pthread_create(&thread, nullptr, poll_channels, nullptr);
  if (errno != 0) die("cannot start the engine's thread");
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  the<Engine>().has_thread = true;
}

}  // namespace

NV_STATUS open_channel(Name name, const Gpu* gpu, const NV_CHANNEL_ALLOC_PARAMS& parameters) {
  const Object* marks = find_object({name.client, parameters.hUserdMemory[0]});
  if (marks == nullptr || !marks->memory || parameters.gpFifoEntries == 0) return NV_ERR_INVALID_ARGUMENT;
  the<Engine>().channels.try_emplace(name, gpu, parameters,
                                     offset_into(marks->memory, parameters.userdOffset[0]));
  if (!the<Engine>().has_thread) start_thread();
  return NV_OK;
}

void close_channel(Name name) { the<Engine>().channels.erase(name); }

void run_channels() {
  // One channel may release a semaphore that an earlier one waits for.
  for (bool has_advanced = true; has_advanced;) {
    has_advanced = false;
    for (auto& [name, channel] : the<Engine>().channels) has_advanced |= channel.run();
  }
}

void forget_channels() { the<Engine>() = {}; }

}  // namespace kernel_double
