#include "exec/stop_signals.h"

#include <unistd.h>

#include <csignal>
#include <initializer_list>

#include "exec/exit_codes.h"

namespace gpushim::cli {
namespace {

volatile std::sig_atomic_t caught = 0;

void remember(int signal) { caught = signal; }

void pass_over(int /*signal*/) {}

using Handler = void (*)(int);

void replace_handlers(Handler from, Handler to,
                      std::initializer_list<int> signals = {SIGINT, SIGTERM, SIGHUP}) {
  for (const int signal : signals) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != from) continue;
    action.sa_handler = to;
    sigaction(signal, &action, nullptr);
  }
}

}  // namespace

void catch_stop_signals() {
  replace_handlers(SIG_DFL, remember);
  // These are meant for jobs that run, and reach waiters only because those have the same command line. exec
  // restores the default.
  replace_handlers(SIG_DFL, pass_over, {SIGUSR1, SIGUSR2});
}

void obey_stop_signals() {
  replace_handlers(remember, SIG_DFL);
  if (caught == 0) return;
  raise(caught);
  _exit(kExitSignalBase + caught);  // a container's pid 1 survives its own signal
}

}  // namespace gpushim::cli
