#include "model/uuid_names.h"

namespace gpushim {
namespace {

// Case and dashes make no difference.
bool is_abbreviation(string_view digits, string_view uuid) {
  const auto skip_dashes = [](string_view& text) { text = skip(text, text.find_first_not_of('-')); };
  skip_dashes(digits);
  if (digits.empty()) return false;
  for (; !digits.empty(); skip_dashes(digits)) {
    skip_dashes(uuid);
    if (uuid.empty() || to_lower(digits[0]) != uuid[0]) return false;
    digits = skip(digits, 1);
    uuid = skip(uuid, 1);
  }
  return true;
}

}  // namespace

bool uuid_names(string_view text, const Gpu& gpu) {
  const bool wants_mig = to_upper(text[0]) == 'M';
  string_view digits = skip(text, 4);
  if (wants_mig && has_prefix(digits, "GPU-")) {  // drivers before R470: MIG-GPU-<card>/<gi>/<ci>
    const string_view card = skip(take_until(digits, '/'), 4);
    return gpu.is_mig && equals_ignoring_case(card, gpu.card_uuid) &&
           parse_int(take_until(digits, '/')) == gpu.gpu_instance &&
           parse_int(digits) == gpu.compute_instance;
  }
  if (wants_mig && !gpu.is_mig) return false;
  if (gpu.has_own_id) return is_abbreviation(digits, skip(gpu.full_uuid(), 4));
  return is_abbreviation(digits, gpu.is_mig && !wants_mig ? gpu.card_uuid : gpu.uuid);
}

}  // namespace gpushim
