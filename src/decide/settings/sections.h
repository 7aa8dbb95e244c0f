// The sections of the site's file, [host PATTERN] and [program PATTERN], and which of them hold for a
// process.
#pragma once

#include "base/diagnostic.h"
#include "model/context.h"

namespace gpushim {

struct Section {
  enum Kind { general, host, program, unknown };
  Kind kind = general;
  string_view patterns = {};
};

// `line` starts with a bracket. `origin` starts an error's message.
Result<Section> parse_section(Arena& arena, string_view origin, string_view line);

// The names by which the [program] sections know this process, with slashes between.
//
// A program's helpers and workers must see the GPUs as it does. So a process goes by the names that it has
// inherited, unless a section knows it by another.
string_view names_for_sections(Arena& arena, const Context& context, Span<Section> sections);

bool section_holds(const Section& section, string_view host, string_view program_names);

}  // namespace gpushim
