// Finds the functions that the library's hooks stand in front of, whichever vendor's they are.
#pragma once

namespace gpushim {

// Not strcmp, which a sanitizer intercepts before it is ready.
inline bool is_same_name(const char* a, const char* b) {
  while (*a != '\0' && *a == *b) ++a, ++b;
  return *a == *b;
}

// Whether `address` is in this library.
bool is_own(const void* address);
// Opens the library that holds `address` again, which also keeps it from being unloaded under the hooks.
void* library_at(const void* address);
// The definition that this library's export hides: the driver's, or another interposer's. Null if none.
void* hidden_definition(const char* name, const void* caller);

}  // namespace gpushim
