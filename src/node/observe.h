// Makes the Context of the running process.
#pragma once

#include "model/context.h"

namespace gpushim {

// `program` is the one to be bound: this process's own, or the one that it is about to become. Uses the
// dynamic loader if that is a launcher. `driver` is the vendor whose driver the process is starting, if it
// is.
Context observe(Arena& arena, const Environment& environment, const Program& program, Stage stage,
                bool may_ask_driver, const Vendor* driver = nullptr);

// Whether the user has asked for gpushim: by a command, by the plugin's option, or in LD_PRELOAD.
bool asks_for_gpushim(const Environment& environment);
// For the library, which alone knows what its host has loaded.
void add_libraries(Context& context, Span<string_view> libraries);

// The site's file, as observe() reads it.
SiteFile load_site_file(Arena& arena, const Context& context);

}  // namespace gpushim
