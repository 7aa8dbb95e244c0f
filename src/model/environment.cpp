#include "model/environment.h"

namespace gpushim {

const char* value_in(const char* entry, string_view name) {
  for (const char c : name) {
    if (*entry++ != c) return nullptr;
  }
  return *entry == '=' ? entry + 1 : nullptr;
}

Value Environment::find(string_view name) const {
  if (entries_ == nullptr || name.empty()) return {};
  for (const char* const* slot = entries_; const char* entry = entry_in(slot); ++slot) {
    if (entry[0] != name[0]) continue;
    if (const char* value = value_in(entry, name)) return value;
  }
  return {};
}

}  // namespace gpushim
