// What a process has been charged for, so that the right amount is given back when it frees something.
#pragma once

#include <optional>

#include "base/sys.h"
#include "interpose/memory/pools.h"

namespace gpushim {

// Addresses and handles of different kinds may have the same number.
enum class Charged : uint8_t { nothing, address, page, array, block, handle, mapping };

struct Charge {
  Charged kind = Charged::nothing;
  uint64_t key = 0;
  uint64_t bytes = 0;
  int device = 0;
  uint64_t owner = 0;                 // the context that it ends with, or the block of a handle or a mapping
  pools::MemoryPool* pool = nullptr;  // which is charged in its place
  uint64_t twin = 0;                  // something of the vendor's that must end with it
  int references = 1;                 // a page's allocations, or a block's handles and mappings
};

// A hash table that takes its memory from the kernel, because malloc belongs to the host. It has no lock.
class Charges {
 public:
  // Returns false when there is no memory.
  bool add(const Charge& charge);
  // It stays valid until the next change.
  Charge* find(Charged kind, uint64_t key) const;
  std::optional<Charge> remove(Charged kind, uint64_t key);

  template <typename Predicate>
  const Charge* find_if(Predicate holds) const {
    for (const Charge& charge : std::span(slots_, capacity_)) {
      if (holds(charge)) return &charge;
    }
    return nullptr;
  }

  // Removes each charge for which drops(charge) is true.
  template <typename Predicate>
  void remove_if(Predicate drops) {
    for (size_t i = 0; i < capacity_; ++i) {
      while (slots_[i].kind != Charged::nothing && drops(slots_[i])) erase(i);
    }
  }

 private:
  size_t home_of(uint64_t key) const { return (key * 0x9e3779b97f4a7c15 >> 32) & (capacity_ - 1); }
  size_t next(size_t slot) const { return (slot + 1) & (capacity_ - 1); }
  void place(const Charge& charge);
  void erase(size_t slot);

  Charge* slots_ = nullptr;
  size_t capacity_ = 0;  // a power of two
  size_t size_ = 0;
};

}  // namespace gpushim
