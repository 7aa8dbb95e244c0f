#include "interpose/memory/accounts.h"

#include "base/gpu.h"
#include "interpose/memory/quick_lock.h"

namespace gpushim::accounts {
namespace {

using memory_limit::kContextAllowance;

struct OpenContext {
  std::atomic<uint64_t> handle;  // 0 for a free row
  int device = 0;
  bool is_primary = false;
};

// It guards changes to the three below. The contexts are read without it.
std::atomic<bool> accounts_lock;
constinit OpenContext contexts[2 * kMaxGpus];
constinit Charges charges;
uint64_t blocks_made = 0;  // a block has a number of its own, because its handle may be given out again

template <typename Predicate>
OpenContext* first_context_that(Predicate holds) {
  OpenContext* found = std::ranges::find_if(contexts, holds);
  return found != std::end(contexts) ? found : nullptr;
}

OpenContext* find_context(uint64_t handle) {
  return first_context_that([&](const OpenContext& row) { return row.handle == handle; });
}

// These four need the lock.

bool add_reference(Charged kind, uint64_t key) {
  Charge* found = charges.find(kind, key);
  if (found != nullptr) ++found->references;
  return found != nullptr;
}

void drop_block_reference(uint64_t number) {
  Charge* block = charges.find(Charged::block, number);
  if (block == nullptr || --block->references > 0) return;
  memory_limit::give_back(block->device, block->bytes);
  charges.remove(Charged::block, number);
}

void refer_to_block(const Charge& reference) {
  if (charges.add(reference)) add_reference(Charged::block, reference.owner);
}

// Another thread may have charged the same page meanwhile.
bool keep(const Charge& charge) {
  return !(charge.kind == Charged::page && add_reference(Charged::page, charge.key)) && charges.add(charge);
}

void refund(const Charge& charge) {
  if (charge.pool != nullptr) return pools::release(*charge.pool, charge.bytes);
  if (charge.bytes > 0) memory_limit::give_back(charge.device, charge.bytes);
}

}  // namespace

bool reserve(int device, uint64_t bytes) {
  pools::review();
  if (memory_limit::take(device, bytes)) return true;
  pools::trim();
  if (memory_limit::take(device, bytes)) return true;
  memory_limit::report_refusal(device, bytes);
  return false;
}

void settle(const Charge& charge, bool has_succeeded) {
  if (has_succeeded) {
    const QuickLock lock(accounts_lock);
    if (keep(charge)) return;
  }
  refund(charge);
}

bool add_to_page(uint64_t page, uint64_t page_size, int device, uint64_t context) {
  {
    const QuickLock lock(accounts_lock);
    if (add_reference(Charged::page, page)) return true;
  }
  if (!reserve(device, page_size)) return false;
  settle({.kind = Charged::page, .key = page, .bytes = page_size, .device = device, .owner = context}, true);
  return true;
}

std::optional<Charge> take_out(Charged kind, uint64_t key) {
  const QuickLock lock(accounts_lock);
  Charge* page = kind == Charged::page ? charges.find(kind, key) : nullptr;
  if (page == nullptr || page->references == 1) return charges.remove(kind, key);
  --page->references;
  return Charge{.kind = kind, .key = key, .device = page->device, .owner = page->owner};
}

void finish_freeing(const Charge& charge, bool has_succeeded) {
  if (!has_succeeded || charge.kind != Charged::handle) return settle(charge, !has_succeeded);
  const QuickLock lock(accounts_lock);
  drop_block_reference(charge.owner);
}

void add_block(uint64_t handle, int device, uint64_t reserved) {
  const QuickLock lock(accounts_lock);
  const uint64_t number = ++blocks_made;
  charges.add({.kind = Charged::block, .key = number, .bytes = reserved, .device = device});
  charges.add({.kind = Charged::handle, .key = handle, .owner = number});
}

void add_handle(uint64_t handle, uint64_t mapped_address) {
  const QuickLock lock(accounts_lock);
  const Charge* mapping = charges.find(Charged::mapping, mapped_address);
  if (mapping == nullptr) {
    mapping = charges.find_if([&](const Charge& charge) {
      return charge.kind == Charged::mapping && mapped_address - charge.key < charge.bytes;
    });
  }
  if (mapping != nullptr) refer_to_block({.kind = Charged::handle, .key = handle, .owner = mapping->owner});
}

// A block that another process made is not charged here, but its mapping is listed, so that a range has no
// gaps.
void add_mapping(uint64_t address, uint64_t bytes, uint64_t handle) {
  const QuickLock lock(accounts_lock);
  const Charge* known = charges.find(Charged::handle, handle);
  refer_to_block({.kind = Charged::mapping,
                  .key = address,
                  .bytes = bytes,
                  .owner = known != nullptr ? known->owner : 0});
}

void remove_mappings(uint64_t address, uint64_t bytes) {
  const QuickLock lock(accounts_lock);
  for (const uint64_t end = address + bytes; address < end;) {
    const std::optional<Charge> mapping = charges.remove(Charged::mapping, address);
    if (!mapping) break;
    drop_block_reference(mapping->owner);
    address += mapping->bytes;
  }
}

std::optional<bool> reserve_context(int device, bool is_primary) {
  if (memory_limit::of(device) == 0 || (is_primary && primary_context(device) != 0) ||
      memory_limit::is_in_fork())
    return false;
  return reserve(device, kContextAllowance) ? std::optional(true) : std::nullopt;
}

void settle_context(int device, bool is_primary, uint64_t opened) {
  const QuickLock lock(accounts_lock);
  // Two threads may have retained the primary context at once.
  OpenContext* row = opened != 0 && find_context(opened) == nullptr ? find_context(0) : nullptr;
  if (row == nullptr) return memory_limit::give_back(device, kContextAllowance);
  row->device = device;
  row->is_primary = is_primary;
  row->handle = opened;
}

void close_context(uint64_t context) {
  if (device_of_context(context) < 0) return;
  {
    const QuickLock lock(accounts_lock);
    OpenContext* row = find_context(context);
    if (row == nullptr) return;
    charges.remove_if([&](const Charge& charge) {
      const bool ends =
          charge.owner == context && charge.kind != Charged::handle && charge.kind != Charged::mapping;
      if (ends) memory_limit::give_back(charge.device, charge.bytes);
      return ends;
    });
    memory_limit::give_back(row->device, kContextAllowance);
    row->handle = 0;
  }
  pools::review();
}

int device_of_context(uint64_t context) {
  const OpenContext* row = context != 0 ? find_context(context) : nullptr;
  return row != nullptr ? row->device : -1;
}

uint64_t primary_context(int device) {
  const OpenContext* primary = first_context_that(
      [&](const OpenContext& row) { return row.handle != 0 && row.is_primary && row.device == device; });
  return primary != nullptr ? primary->handle.load() : 0;
}

bool has_context(int device) {
  return first_context_that(
             [&](const OpenContext& row) { return row.handle != 0 && row.device == device; }) != nullptr;
}

}  // namespace gpushim::accounts
