// The ways to fail that run no exit handler: MPI_Abort calls _exit, and an uncaught exception calls abort.
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "base/loader.h"
#include "interpose/host/device_advice.h"
#include "interpose/libc_hooks.h"

namespace gpushim {
namespace {

constexpr const char* kNames[] = {"_exit", "abort", "__assert_fail"};
std::atomic<void*> next_functions[std::size(kNames)];

// The lookup is only for a constructor that fails before ours has run.
template <int number, typename... Arguments>
[[noreturn]] void end(bool has_failed, Arguments... arguments) {
  device_advice::on_end(has_failed);
  if (next_functions[number] == nullptr) find_next_exits();
  reinterpret_cast<void (*)(Arguments...)>(next_functions[number].load())(arguments...);
  __builtin_trap();
}

}  // namespace

void find_next_exits() {
  for (size_t i = 0; i < std::size(kNames); ++i) next_functions[i] = loader::symbol(RTLD_NEXT, kNames[i]);
}

}  // namespace gpushim

#pragma GCC visibility push(default)
// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
extern "C" {

void _exit(int status) { gpushim::end<0>(status != 0, status); }

void abort() noexcept { gpushim::end<1>(true); }

[[noreturn]] void __assert_fail(const char* condition, const char* file, unsigned line,
                                const char* function) noexcept {
  gpushim::end<2>(true, condition, file, line, function);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility pop
