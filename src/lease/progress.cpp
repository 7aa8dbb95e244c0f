#include "lease/progress.h"

#include <sys/ioctl.h>

#include "base/catalogue.h"
#include "base/print.h"

namespace gpushim::lease {
namespace {

constexpr string_view kEraseLine = "\r\033[K";

// From the background, a redrawn line would wipe out what the user is typing.
bool owns_terminal() {
  int foreground = 0;
  const long result = sys::call(SYS_ioctl, 2, TIOCGPGRP, &foreground);
  // A terminal that is not this process's controlling one has no shell to disturb.
  return result == 0 ? foreground == sys::call(SYS_getpgid, 0) : sys::is_terminal(2);
}

}  // namespace

Progress::~Progress() {
  if (is_on_screen_ && owns_terminal()) sys::write(2, kEraseLine);
}

bool Progress::is_due() {
  const int64_t now = sys::now();
  if (!request_.announces_wait || (shown_at_ != 0 && now - shown_at_ < kHeartbeat / 2)) return false;
  return std::exchange(shown_at_, now) == 0 || owns_terminal();
}

void Progress::show(Arena& arena, Attempt& attempt, int64_t waited) {
  if (!is_due()) return;
  draw(arena, attempt.describe_obstacles(), waited);
}

void Progress::show_behind(int64_t waited) {
  if (!is_due()) return;
  sys::Scratch arena;
  draw(arena, "your earlier jobs go first", waited);
}

void Progress::draw(Arena& arena, string_view obstacles, int64_t waited) {
  const bool is_live = owns_terminal();
  Text<128> demand(request_.describe());
  if (is_live) demand << " (" << describe_duration(waited / sys::kSecond) << ')';
  const Diagnostic waiting = diagnose(arena, msg::kWaiting, {demand, obstacles});
  if (!is_live) return print_diagnostic(waiting);

  winsize size{};
  sys::call(SYS_ioctl, 2, TIOCGWINSZ, &size);
  TextBuilder fitted(arena);  // a line that wraps could not be redrawn
  const size_t columns = size.ws_col > 0 ? size.ws_col : 80;
  const string_view line = arena.concat("gpushim: ", waiting.line(arena));
  // The end of a line is cut off here, so one that ends in advice is first shown whole.
  if (!is_on_screen_ && line.size() >= columns && has_part(line, "--")) print_diagnostic(waiting);
  append_escaped(fitted << kEraseLine, head(line, columns - 1));
  sys::write(2, fitted);
  is_on_screen_ = true;
}

}  // namespace gpushim::lease
