// Talks to an MPS daemon. Neither it nor its server need ever answer, so every wait has an end.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace gpushim::cli {

constexpr const char* kMpsControl = "nvidia-cuda-mps-control";

// Nothing if the daemon in this directory has not answered within a few seconds.
std::optional<std::string> ask_mps_daemon(const std::string& directory, const std::string& command);

// A client that is killed while its kernels run may corrupt its server's other clients. So this has the
// server end the work of those processes that are clients, after which they may be killed.
void terminate_mps_clients(const std::vector<int>& pids);

}  // namespace gpushim::cli
