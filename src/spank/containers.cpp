#include "spank/containers.h"

#include <sys/stat.h>

#include "base/sys.h"
#include "decide/settings/site_file.h"
#include "node/observe.h"
#include "spank/container_engines.h"

namespace gpushim::spank {
namespace {

// Slurm's own --container, and the variables that stand for Pyxis's options.
constexpr string_view kAsksForContainer[] = {"SLURM_CONTAINER", "PYXIS_CONTAINER_IMAGE",
                                             "PYXIS_CONTAINER_NAME"};

struct stat hosts_root;
SiteFile hosts_site_file;
char hosts_site_text[kLongestSiteFile + 1];

// A mount namespace alone is no container: Slurm makes one for a job's private /tmp.
bool has_entered_container() {
  struct stat root {};
  return hosts_root.st_ino != 0 && stat("/", &root) == 0 &&
         (root.st_dev != hosts_root.st_dev || root.st_ino != hosts_root.st_ino);
}

}  // namespace

void remember_host() {
  stat("/", &hosts_root);
  sys::Scratch arena;
  // With no variables, this is the default file. Slurm's own process must not open one that a user has named.
  const SiteFile file = load_site_file(arena, {.stage = Stage::init});
  std::ranges::copy(file.text, hosts_site_text);
  hosts_site_file = {kDefaultSiteFile, {hosts_site_text, file.text.size()}, file.error};
}

bool runs_in_container(const Environment& environment, const Program& program) {
  return is_container_engine(program.name) || has_entered_container() ||
         std::ranges::any_of(kAsksForContainer, [&](string_view name) { return environment.has(name); });
}

void restore_site_file(SiteFile& file) {
  if (file.path == kDefaultSiteFile && has_entered_container()) file = hosts_site_file;
}

}  // namespace gpushim::spank
