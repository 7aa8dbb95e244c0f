// Other programs, run by the commands.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/sys.h"

namespace gpushim::cli {

// Like fork(), but throws Failure.
int fork_or_fail();
// Its reading and its writing end, which close at exec. Throws Failure.
std::pair<sys::Fd, sys::Fd> make_pipe();
// What a shell would make of a status from waitpid().
int shell_status(int wait_status);

// As execve() takes them.
std::vector<char*> pointers_to(const std::vector<std::string>& words);
// Becomes the program, or throws Failure with a shell's status.
[[noreturn]] void become(const std::vector<std::string>& command);
// Runs it to its end, passing signals on, and returns its status as a shell would.
int run_and_wait(const std::vector<std::string>& command);

// Its standard output, or nothing if it fails.
std::optional<std::string> output_of(const std::vector<std::string>& command);
// The same for a child that calls `run`, which must become a program or throw Failure.
std::optional<std::string> output_of(const std::function<void()>& run);

}  // namespace gpushim::cli
