// Drivers are asked in a child, since a sick one may hang or crash whoever asks.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>

namespace gpushim::cli {

struct ChildAnswer {
  std::optional<nlohmann::json> value = {};  // nothing if it hung or died
  int crash_signal = 0;
};
ChildAnswer ask_in_child(int64_t time_limit, const std::function<nlohmann::json()>& ask);

// For such a child, so that it sees what a program without gpushim would.
void switch_gpushim_off();

}  // namespace gpushim::cli
