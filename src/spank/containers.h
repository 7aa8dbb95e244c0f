// Whether a task runs in a container, where the library cannot follow it.
//
// A plugin such as Pyxis moves the task into its container in the very hook that this plugin uses, so either
// may come first.
#pragma once

#include "model/context.h"

namespace gpushim::spank {

// Call it while the step's process still has the host's files.
void remember_host();

bool runs_in_container(const Environment& environment, const Program& program);

// If another plugin has entered the container already, the site's file is out of reach. This puts in the copy
// that remember_host() made.
void restore_site_file(SiteFile& file);

}  // namespace gpushim::spank
