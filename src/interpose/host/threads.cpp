#include "interpose/host/threads.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>

#include "base/loader.h"
#include "interpose/host/real_dlsym.h"

namespace gpushim::threads {
namespace {

using Create = int (*)(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
std::atomic<Create> create;
std::atomic<decltype(&pthread_detach)> detach;

}  // namespace

bool prepare() {
  if (create != nullptr) return true;
  const QuietLookups quiet;
  detach = reinterpret_cast<decltype(&pthread_detach)>(loader::symbol(RTLD_DEFAULT, "pthread_detach"));
  if (detach != nullptr) create = reinterpret_cast<Create>(loader::symbol(RTLD_DEFAULT, "pthread_create"));
  return create != nullptr;
}

bool start(void* (*run)(void*)) {
  pthread_t thread{};
  // The new thread inherits this mask. glibc keeps signals 32 and 33 for itself, and needs them in every
  // thread.
  const sys::BlockedSignals blocked(~(sys::signal_bit(32) | sys::signal_bit(33)));
  return prepare() && create.load()(&thread, nullptr, run, nullptr) == 0 && detach.load()(thread) == 0;
}

}  // namespace gpushim::threads
