// Keeps account of a process's device memory under --memory, whichever vendor's hooks report it. Addresses
// and handles are plain numbers here, and a device is the driver's number for it.
#pragma once

#include "interpose/memory/charges.h"

namespace gpushim::accounts {

// Memory is reserved before the driver's call. If there is no room, the line that names the limit is printed.
bool reserve(int device, uint64_t bytes);
// Afterwards it is kept under the key that the driver has given it, or given back if the call has failed.
void settle(const Charge& charge, bool has_succeeded);

// A driver packs small allocations into pages, and has each page until the last of those is freed. Only an
// address tells which page it has chosen, so this comes after the call. If it returns false, there was no
// room for a new page, and the allocation must be freed again.
bool add_to_page(uint64_t page, uint64_t page_size, int device, uint64_t context);

// A charge is taken out before the driver's call that frees it, since another thread may get its key right
// after that. A page's has no bytes unless it is the page's last.
std::optional<Charge> take_out(Charged kind, uint64_t key);
void finish_freeing(const Charge& charge, bool has_succeeded);

// A block is physical memory that the program maps by itself. It lasts while it has a handle or a mapping.
// Each of these follows a call that has succeeded, and a handle is freed like any charge, as Charged::handle.
void add_block(uint64_t handle, int device, uint64_t reserved);
void add_handle(uint64_t handle, uint64_t mapped_address);
void add_mapping(uint64_t address, uint64_t bytes, uint64_t handle);
void remove_mappings(uint64_t address, uint64_t bytes);

// Around a call that opens a context. The first says whether it has reserved an allowance, and gives nothing
// if there is no room. The second settles that allowance. `opened` is 0 if the call has failed.
std::optional<bool> reserve_context(int device, bool is_primary);
void settle_context(int device, bool is_primary, uint64_t opened);
// Gives back the allowance, and every charge that the context owns.
void close_context(uint64_t context);
// -1 for a context that is not counted.
int device_of_context(uint64_t context);
// 0 if it is not open.
uint64_t primary_context(int device);
bool has_context(int device);

}  // namespace gpushim::accounts
