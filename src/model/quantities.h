// Values as people type them.
#pragma once

#include "base/text.h"

namespace gpushim {

constexpr int64_t kForever = INT64_MAX;

// Without the spaces, CR and quotes that an env file leaves around a value.
string_view clean_value(string_view value);
// "0.2", "1/3" or "20%", from 1/1000 to 1, in units of kWholeGpu.
std::optional<uint32_t> parse_share(string_view text);
// "8G", "512 MiB", "1.5gb" or "0", in bytes. Units are powers of 1024, as in nvidia-smi.
std::optional<uint64_t> parse_size(string_view text);
// "90", "1.5h", "1h30m" or "forever", in nanoseconds.
std::optional<int64_t> parse_duration(string_view text);
// The inverse of parse_share.
Text<16> describe_share(uint32_t share);

}  // namespace gpushim
