#include "interpose/host/real_dlsym.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include <atomic>
#include <cerrno>

#include "base/loader.h"
#include "base/sys.h"

// musl has none, and would refuse to start a program that this library is preloaded into.
#pragma weak dlvsym

// Where entry.S sends the lookups that are not ours.
extern "C" __attribute__((visibility("hidden"))) std::atomic<gpushim::Dlsym> gpushim_dlsym_target;

namespace gpushim {
namespace {

#if defined(__x86_64__)
constexpr const char* kFirstGlibc = "GLIBC_2.2.5";
#else
constexpr const char* kFirstGlibc = "GLIBC_2.17";
#endif

// musl's C library is its loader too, and has its symbol table right before its string table.
Dlsym find_in_musl() {
  char* const base = reinterpret_cast<char*>(getauxval(AT_BASE));  // NOLINT(performance-no-int-to-ptr)
  const auto* header = reinterpret_cast<const ElfW(Ehdr)*>(base);
  const auto* segment = reinterpret_cast<const ElfW(Phdr)*>(base + header->e_phoff);
  while (segment->p_type != PT_DYNAMIC) ++segment;
  const ElfW(Sym)* symbol = nullptr;
  const char* names = nullptr;
  for (const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(base + segment->p_vaddr);
       entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_SYMTAB) symbol = reinterpret_cast<const ElfW(Sym)*>(base + entry->d_un.d_ptr);
    if (entry->d_tag == DT_STRTAB) names = base + entry->d_un.d_ptr;
  }
  for (; symbol != nullptr && reinterpret_cast<const char*>(symbol) < names; ++symbol) {
    if (string_view(names + symbol->st_name) == "dlsym")
      return reinterpret_cast<Dlsym>(base + symbol->st_value);
  }
  return nullptr;
}

}  // namespace

bool has_glibc() { return &dlvsym != nullptr; }

Dlsym libc_dlsym() {
  static std::atomic<Dlsym> found;
  if (found.load(std::memory_order_relaxed) == nullptr) {
    found = has_glibc() ? reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", kFirstGlibc)) : find_in_musl();
  }
  return found.load(std::memory_order_relaxed);
}

Dlsym next_dlsym() {
  static std::atomic<Dlsym> found;
  if (found.load(std::memory_order_relaxed) == nullptr) {
    gpushim_dlsym_target = found = reinterpret_cast<Dlsym>(libc_dlsym()(RTLD_NEXT, "dlsym"));
  }
  return found.load(std::memory_order_relaxed);
}

QuietLookups::QuietLookups() : errno_before_(errno) {}

QuietLookups::~QuietLookups() {
  dlerror();
  errno = errno_before_;
}

void* loader::open(const char* library) {
  const QuietLookups quiet;
  return dlopen(library, RTLD_NOW | RTLD_LOCAL);
}

void* loader::symbol(void* library, const char* name) {
  const QuietLookups quiet;
  return libc_dlsym()(library, name);
}

void loader::release_zero_pages() {}

string_view loader::own_library(Arena& arena) {
  Dl_info self{};
  if (dladdr(&gpushim_dlsym_target, &self) == 0 || self.dli_fname == nullptr) return "";
  if (self.dli_fname[0] == '/') return self.dli_fname;
  return arena.concat(sys::read_link(arena, "/proc/self/cwd"), '/', self.dli_fname);
}

// dladdr also searches all of the library's symbols, and the driver has thousands. So it is left for the
// libraries that dlmopen has loaded, which only it finds.
string_view library_name(const void* address) {
  struct Search {
    uintptr_t address;
    string_view name;
  } search{reinterpret_cast<uintptr_t>(address), {}};
  const auto visit = [](dl_phdr_info* library, size_t, void* data) {
    auto& [wanted, name] = *static_cast<Search*>(data);
    for (const ElfW(Phdr) & segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || wanted - library->dlpi_addr - segment.p_vaddr >= segment.p_memsz)
        continue;
      name = base_name(library->dlpi_name);
      return 1;
    }
    return 0;
  };
  if (dl_iterate_phdr(visit, &search) != 0) return search.name;
  Dl_info library{};
  return dladdr(address, &library) != 0 && library.dli_fname != nullptr ? base_name(library.dli_fname) : "";
}

}  // namespace gpushim
