// What the programs in lib/gpushim tell the libraries that are loaded into them.

// A preloaded libgpushim looks for this, and then lets NVML tell the truth.
extern "C" __attribute__((visibility("default"))) void gpushim_is_command() {}

#ifdef __SANITIZE_ADDRESS__
// A command's arena is never released. And a test may start it with no /proc, which the leak check needs.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" __attribute__((visibility("default"))) const char* __asan_default_options() {
  return "detect_leaks=0";
}
#endif
