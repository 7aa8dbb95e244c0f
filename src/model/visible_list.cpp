#include "model/visible_list.h"

#include "model/index_ranges.h"

namespace gpushim {

// TensorFlow's users write -1; old Slurm wrote NoDevFiles.
bool hides_all_gpus(Value list) {
  if (!list) return false;
  const string_view value = trim(*list);
  // Slurm writes the word, and HTCondor the large number.
  return value.empty() || has_word("-1 NoDevFiles 10000", value);
}

int position_in(string_view list, string_view entry) {
  for (int position = 0; !list.empty(); ++position) {
    if (trim(take_until(list, ',')) == entry) return position;
  }
  return -1;
}

bool is_part_of(string_view list, string_view allowed) {
  while (!list.empty()) {
    const string_view entry = trim(take_until(list, ','));
    if (position_in(allowed, entry) < 0 || position_in(list, entry) >= 0) return false;
  }
  return true;
}

string_view first_entries(string_view list, int count) {
  string_view rest = list;
  while (count-- > 0) take_until(rest, ',');
  return rest.empty() ? list : head(list, list.size() - rest.size() - 1);
}

string_view entry_at(string_view list, int position) {
  while (position-- > 0) take_until(list, ',');
  return take_until(list, ',');
}

int count_entries(string_view list) {
  int count = 0;
  for (; !list.empty(); take_until(list, ',')) ++count;
  return count;
}

bool has_integer_entries(string_view list) {
  while (!list.empty()) {
    if (!looks_like_uuid(trim(take_until(list, ',')))) return true;
  }
  return false;
}

}  // namespace gpushim
