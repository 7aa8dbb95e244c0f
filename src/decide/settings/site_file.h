// The file of a site's defaults, /etc/gpushim.conf.
#pragma once

#include "model/settings.h"

namespace gpushim {

// Puts the file's values into `settings`, and returns the error of its first bad line. The good lines are
// read all the same, so that a typo elsewhere does not undo `exempt`.
Diagnostic read_site_file(Arena& arena, const Context& context, Settings& settings,
                          List<Diagnostic>& warnings);
// An error names a setting's flag or variable. If the value came from the file, this adds the line.
Diagnostic with_line_at_fault(Arena& arena, const SiteFile& file, const Settings& settings, Diagnostic error);

}  // namespace gpushim
