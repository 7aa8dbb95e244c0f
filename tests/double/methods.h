// What a channel's commands do. A command, which NVIDIA calls a method, writes one word to a register of the
// channel itself or of the engine on one of its subchannels, and a few registers start some work. The double
// copies and fills memory, and waits for and releases semaphores. It runs no kernel.
#pragma once

#include <map>
#include <optional>

#include "nvidia.h"

namespace kernel_double {

struct Method {
  NvU32 subchannel;
  NvU32 address;
  NvU32 value;
};

class Registers {
 public:
  NvU32& operator[](NvU32 address) { return words_[address]; }
  NvU64 pair(NvU32 upper, NvU32 lower) { return NvU64{words_[upper]} << 32 | words_[lower]; }

 private:
  std::map<NvU32, NvU32> words_;
};

struct Semaphore {
  NvU32 operation;
  NvU64 address;
  NvU64 payload;
  bool is_wide;
};
// What the method does to a semaphore, given the channel's own registers.
std::optional<Semaphore> semaphore_of(const Method& method, Registers& channel);

// Lower addresses are the channel's own, whatever the subchannel.
constexpr NvU32 kFirstEngineRegister = NVC6C0_NO_OPERATION;

class Executor {
 public:
  // Whether the method acquires a semaphore that has not been released yet. Streams wait for each other so.
  bool must_wait(const Method& method);
  void execute(const Method& method);

 private:
  void execute_on_channel(const Method& method);
  void execute_on_copy_engine(const Method& method);
  void execute_on_compute_engine(const Method& method);
  void transfer(NvU32 launch);
  void load_descriptor(const Method& method);

  Registers channel_;
  Registers copy_;
  Registers compute_;
  NvU64 inline_target_ = 0;  // where the next word of data that comes among the commands goes
  NvU32 inline_bytes_left_ = 0;
};

}  // namespace kernel_double
