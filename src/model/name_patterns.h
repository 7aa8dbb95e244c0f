// Lists of programs' or hosts' names, with a shell's wildcards.
#pragma once

#include "base/text.h"

namespace gpushim {

// Takes the next pattern off a list, and returns an empty one at its end. People write commas or spaces
// between, and quotes or brackets around.
string_view take_pattern(string_view& list);

// Besides *, ? and [abc], a pattern may have numbers as in Slurm's lists of hosts: gpu[01-16,20].
bool matches_pattern(string_view pattern, string_view name);

// A pattern may have a directory, which does not count.
bool names_program(string_view list, string_view program);
// By its full name or its first part, in any letter case.
bool names_host(string_view list, string_view host);

// The first pattern that is in another language, such as a regular expression; empty if there is none.
string_view find_foreign_pattern(string_view list);

}  // namespace gpushim
