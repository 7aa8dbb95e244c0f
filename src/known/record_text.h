// The record as the text of its variable.
#pragma once

#include "model/record.h"

namespace gpushim {

// Reads this release's records and those of earlier ones. Nothing for any other text.
std::optional<Record> parse_record(Arena& arena, string_view text);
// Without warnings, the text holds nothing that a shell would act on.
string_view write_record(Arena& arena, const Record& record);

}  // namespace gpushim
