// For a binary that never opens NVIDIA's libraries.
#include "base/loader.h"

namespace gpushim {

void* loader::open(const char* /*library*/) { return nullptr; }
void* loader::symbol(void* /*library*/, const char* /*name*/) { return nullptr; }
void loader::release_zero_pages() {}

}  // namespace gpushim
