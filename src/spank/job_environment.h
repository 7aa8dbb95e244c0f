// What the plugin changes in the environment of a task, or of salloc's command. It only decides: the caller
// applies the changes.
#pragma once

#include "model/environment.h"
#include "spank/option.h"

namespace gpushim::spank {

// The files to preload.
struct Libraries {
  string_view gpushim;
  string_view asan_defaults;
  bool are_readable = false;
};

struct Job {
  Environment environment;
  Value option;                  // of --gpushim; empty when it has no settings
  Span<char*> site_arguments;    // from plugstack.conf
  bool rejects_preload = false;  // the program's loader would print an error, or stop
};

struct JobSetup {
  bool is_on = false;
  bool was_asked = false;  // by the job itself, which may therefore be stopped
  Span<Change> changes = {};
  Diagnostic problem = {};  // gpushim was wanted, but cannot be given as it was wanted
  bool is_fatal = false;
};

JobSetup decide(Arena& arena, const Job& job, const Libraries& libraries);

// Slurm hands on an option that has no value as the text "(null)".
string_view option_text(const char* value);
Result<PluginOption> parse_option(Arena& arena, string_view text);
Result<PluginOption> parse_site_arguments(Arena& arena, Span<char*> arguments);

}  // namespace gpushim::spank
