// The values of --devices and --map, which unlike the driver's list may hold ranges and spaces:
// "0-3,6", "3 2 1 0", "GPU-8932f937".
#pragma once

#include "base/text.h"

namespace gpushim {

struct ListItem {
  int index;         // -1 for a UUID, and for the dash that stands for no GPU
  string_view uuid;  // with its GPU- or MIG-, perhaps abbreviated

  bool is_dash() const { return index < 0 && uuid.empty(); }
};

inline bool looks_like_uuid(string_view text) {
  const string_view kind = head(text, 4);
  return text.size() > 4 && text.size() <= 52 &&
         (equals_ignoring_case(kind, "GPU-") || equals_ignoring_case(kind, "MIG-")) &&
         skip(text, 4).find_first_not_of("0123456789abcdefABCDEF-/GPU") == string_view::npos;
}

// Whether a UUID begins anywhere in this text.
inline bool has_uuids(string_view text) {
  return has_part(text, "GPU-") || has_part(text, "MIG-") || has_part(text, "gpu-") || has_part(text, "mig-");
}

// Calls `visit` for each item until it returns false. Returns whether the whole list was visited.
template <typename Visitor>
bool for_each_item(string_view list, Visitor visit) {
  while (!list.empty()) {
    string_view words = trim(take_until(list, ','));
    if (words.empty()) return false;
    for (; !words.empty(); words = trim(words)) {
      string_view word = take_until(words, ' ');
      if (word == "-") {
        if (!visit(ListItem{-1, {}})) return false;
        continue;
      }
      if (looks_like_uuid(word)) {
        if (!visit(ListItem{-1, word})) return false;
        continue;
      }
      const bool is_range = has_part(word, "-");
      const auto first = parse_int(take_until(word, '-'));
      const auto last = is_range ? parse_int(word) : first;
      if (!first || !last) return false;
      for (int index = *first;; index += *first < *last ? 1 : -1) {
        if (!visit(ListItem{index, {}})) return false;
        if (index == *last) break;
      }
    }
  }
  return true;
}

}  // namespace gpushim
