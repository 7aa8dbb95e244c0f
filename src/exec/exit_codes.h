#pragma once

#include "decide/choose/assignment.h"

namespace gpushim::cli {

constexpr int kExitProblem = 1;  // a report that found one
constexpr int kExitBusy = 75;
constexpr int kExitTimeUp = 124;
constexpr int kExitOwnError = 125;
constexpr int kExitCannotRun = 126;
constexpr int kExitNotFound = 127;
constexpr int kExitSignalBase = 128;

inline int exit_status_of(const Assignment& refusal) { return refusal.is_busy() ? kExitBusy : kExitOwnError; }

}  // namespace gpushim::cli
