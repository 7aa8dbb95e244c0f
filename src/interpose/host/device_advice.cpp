#include "interpose/host/device_advice.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdlib>

#include "base/loader.h"
#include "base/print.h"
#include "decide/effects/collisions.h"
#include "interpose/host/rank_reports.h"
#include "interpose/host/real_dlsym.h"
#include "interpose/host/snapshot.h"
#include "interpose/host/threads.h"

namespace gpushim::device_advice {
namespace {

struct Watch {
  Diagnostic advice;
  bool failure_is_enough;
  bool failure_after_list_is_enough;
  int pid;  // a fork's failure is its own
};

std::atomic<const Watch*> own_watch;
std::atomic<bool> has_read_list;
std::atomic<bool> has_runtime;
std::atomic<bool> has_context;
std::atomic<bool> has_bad_device;

void say(const Diagnostic& advice) {
  static std::atomic<bool> has_said;
  if (!advice || has_said.exchange(true)) return;
  const rank_reports::RunningRank* rank = rank_reports::running();
  if (rank == nullptr || rank_reports::is_first_to_say(*rank, advice.code)) print_diagnostic(advice);
}

// A program that only tried the number has gone on to another by now.
void say_unless_recovered() {
  if (!has_context) say(own_watch.load()->advice);
}

}  // namespace

void begin(Arena& arena, const Binding& binding) {
  const Facts& facts = binding.facts;
  const DeviceAdvice found = advise_on_device_numbers(arena, facts.context, binding.effects);
  if (!found.advice || !facts.settings.logs(LogLevel::warn)) return;
  Arena& lasting = session::lasting_arena();
  own_watch = lasting.keep([&] {
    return Watch{{found.advice.code, lasting.concat(found.advice.cause), lasting.concat(found.advice.remedy)},
                 found.failure_is_enough,
                 found.failure_after_list_is_enough,
                 facts.context.pid};
  });
}

bool is_watching() { return own_watch != nullptr; }

bool watch_exit() {
  static std::atomic<bool> is_done;
  if (!is_watching() || is_done.exchange(true)) return false;
  // musl has no on_exit, and would refuse to load a library that needs it.
  if (decltype(&on_exit) at_exit = nullptr; has_glibc() && loader::resolve(RTLD_DEFAULT, "on_exit", at_exit))
    at_exit([](int status, void*) { on_end(status != 0); }, nullptr);
  return true;
}

void on_list_read() { has_read_list = true; }

void on_runtime_start() { has_runtime = true; }

void on_context() { has_context = true; }

void on_bad_device() {
  if (is_watching() && !has_bad_device.exchange(true)) threads::after_a_while<say_unless_recovered>();
}

void on_missing_device(int device) {
  const rank_reports::RunningRank* rank = rank_reports::running();
  if (rank == nullptr) return on_bad_device();
  sys::Scratch arena;
  if (rank->log >= LogLevel::warn && !rank->is_ambient)
    say(describe_missing_device(arena, rank->saved, device));
}

void on_end(bool has_failed) {
  const Watch* watch = own_watch;
  if (watch == nullptr || watch->pid != sys::pid()) return;
  const bool is_enough = watch->failure_is_enough || (watch->failure_after_list_is_enough && has_read_list);
  const bool has_given_up = has_failed && has_runtime && !has_context && is_enough;
  if (has_given_up || (has_bad_device && (has_failed || !has_context))) say(watch->advice);
}

}  // namespace gpushim::device_advice
