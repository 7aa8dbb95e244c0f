// For a dynamically linked program.
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "base/loader.h"

namespace gpushim {
namespace {

void release_zero_pages_in(uintptr_t start, uintptr_t end) {
  const auto size = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto page_at = [](uintptr_t address) { return reinterpret_cast<char*>(address); };
  const auto is_zero = [&](const char* page) {
    return *page == 0 && std::memcmp(page, page + 1, size - 1) == 0;
  };
  for (uintptr_t first = (start + size - 1) / size * size; first + size <= end;) {
    uintptr_t last = first;
    while (last + size <= end && is_zero(page_at(last))) last += size;
    if (last > first) madvise(page_at(first), last - first, MADV_DONTNEED);
    first = last + size;
  }
}

bool has_one_thread() {
  struct stat threads {};
  return stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 3;
}

}  // namespace

void* loader::open(const char* library) { return dlopen(library, RTLD_NOW | RTLD_LOCAL); }
void* loader::symbol(void* library, const char* name) { return dlsym(library, name); }

// Only the part of a segment that lies past its file's content is zero when it is read in again.
void loader::release_zero_pages() {
  constexpr size_t kLeastSaving = 1 << 20;
  const auto visit = [](dl_phdr_info* library, size_t, void*) {
    if (library->dlpi_name[0] == '\0') return 0;  // the program itself
    for (const ElfW(Phdr) & segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      const uintptr_t start = library->dlpi_addr + segment.p_vaddr;
      if (segment.p_type == PT_LOAD && segment.p_memsz - segment.p_filesz > kLeastSaving && has_one_thread())
        release_zero_pages_in(start + segment.p_filesz, start + segment.p_memsz);
    }
    return 0;
  };
  dl_iterate_phdr(visit, nullptr);
}

}  // namespace gpushim
