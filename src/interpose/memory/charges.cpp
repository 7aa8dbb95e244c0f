#include "interpose/memory/charges.h"

namespace gpushim {

void Charges::place(const Charge& charge) {
  size_t slot = home_of(charge.key);
  while (slots_[slot].kind != Charged::nothing) slot = next(slot);
  slots_[slot] = charge;
}

bool Charges::add(const Charge& charge) {
  if (2 * size_ >= capacity_) {
    const size_t larger = std::max<size_t>(256, 2 * capacity_);
    auto* memory = static_cast<Charge*>(sys::map_pages(larger * sizeof(Charge)));
    if (memory == nullptr) return false;
    const std::span<Charge> old(std::exchange(slots_, memory), std::exchange(capacity_, larger));
    for (const Charge& earlier : old) {
      if (earlier.kind != Charged::nothing) place(earlier);
    }
    if (!old.empty()) sys::unmap_pages(old.data(), old.size_bytes());
  }
  place(charge);
  ++size_;
  return true;
}

Charge* Charges::find(Charged kind, uint64_t key) const {
  if (size_ == 0) return nullptr;
  for (size_t slot = home_of(key); slots_[slot].kind != Charged::nothing; slot = next(slot)) {
    if (slots_[slot].key == key && slots_[slot].kind == kind) return &slots_[slot];
  }
  return nullptr;
}

std::optional<Charge> Charges::remove(Charged kind, uint64_t key) {
  const Charge* found = find(kind, key);
  if (found == nullptr) return {};
  const Charge charge = *found;
  erase(found - slots_);
  return charge;
}

// A search ends at an empty slot, so later charges move into the gap unless that would put them before their
// home.
void Charges::erase(size_t slot) {
  const size_t mask = capacity_ - 1;
  for (size_t later = next(slot); slots_[later].kind != Charged::nothing; later = next(later)) {
    if (((later - home_of(slots_[later].key)) & mask) < ((later - slot) & mask)) continue;
    slots_[slot] = slots_[later];
    slot = later;
  }
  slots_[slot].kind = Charged::nothing;
  --size_;
}

}  // namespace gpushim
