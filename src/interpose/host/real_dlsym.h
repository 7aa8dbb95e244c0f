// The dlsym that the program would have reached without this library.
#pragma once

#include <string_view>

namespace gpushim {

using Dlsym = void* (*)(void*, const char*);

// The other C library that a preload can land in is musl.
bool has_glibc();

// Sanitizer runtimes get here before they are ready: no thread-locals, locks, allocation or dlopen.
Dlsym next_dlsym();
// glibc's own. RTLD_NEXT through another preload's hook could count from that preload.
Dlsym libc_dlsym();

// Keeps errno, and leaves no error of ours for the host's dlerror.
class QuietLookups {
 public:
  QuietLookups();
  QuietLookups(const QuietLookups&) = delete;
  QuietLookups& operator=(const QuietLookups&) = delete;
  ~QuietLookups();

 private:
  int errno_before_;
};

// The file name of the library that holds `address`, or nothing.
std::string_view library_name(const void* address);

}  // namespace gpushim
