// The variables that tell a process its rank, and how to reach the other ranks.
#pragma once

#include "commands/common/commands.h"

namespace gpushim::cli {

// The installed container.env. Each line is a name, or a prefix that ends in '*'.
std::string job_variables_file();
// The lines of that file. Throws Failure.
Words read_job_variables();
// The names of this process's variables that match one of `patterns`, which are written like those lines.
Words variables_matching(const Words& patterns);

}  // namespace gpushim::cli
