// The objects of the kernel's resource manager. A program allocates a client, under it a device for each GPU,
// and under that memory, channels and so on. It names each by its client's handle and its own.
//
// Each object is also a file in its process's slot, and a memory object's bytes are in that file. That is how
// one process can duplicate another's object, as an MPS client does with its server's.
#pragma once

#include <memory>
#include <tuple>

#include "node.h"

namespace kernel_double {

struct Name {
  NvHandle client;
  NvHandle handle;
  bool operator<(const Name& other) const {
    return std::tie(client, handle) < std::tie(other.client, other.handle);
  }
};

// Bytes in this process. They stay mapped for as long as an object, a GPU's address or a channel needs them.
using Memory = std::shared_ptr<char>;

inline Memory offset_into(const Memory& memory, NvU64 offset) { return {memory, memory.get() + offset}; }

struct Object {
  NvU32 class_id = 0;
  NvHandle parent = 0;
  const Gpu* gpu = nullptr;
  NvU32 instance = 0;  // the MIG instance that this object subscribes its client to
  NvU64 size = 0;
  Memory memory = nullptr;
  NvU64 address = 0;        // where the range starts, if it is one of the GPU's addresses
  bool is_counted = false;  // whether it is part of this process's usage; a duplicate is not
};

Object* find_object(Name name);

// The MIG instance to which a client has subscribed on a GPU, or 0.
NvU32 instance_of(NvHandle client, const Gpu& gpu);

// These two choose a handle if the caller leaves it 0.
NV_STATUS allocate_object(NvHandle client, NvHandle parent, NvHandle& handle, NvU32 class_id,
                          void* parameters);
NV_STATUS duplicate_object(Name original, NvHandle client, NvHandle parent, NvHandle& handle);

// Frees all that is under the object too.
NV_STATUS free_object(Name name);

// For the child of a fork, which can use its parent's objects but does not pay for them.
void disown_objects();

// A number that this process has not had before, for handles and other tokens.
NvU32 fresh_number();

}  // namespace kernel_double
