// The site's file: what is valid, and yet does not do what its author meant.
#include <fmt/format.h>

#include <filesystem>

#include "commands/doctor/examination.h"
#include "decide/settings/site_file.h"
#include "model/index_ranges.h"

namespace gpushim::cli {
namespace {

namespace fs = std::filesystem;

// Root can read any file, and root is who checks this one.
void check_mode(const SiteFile& file, Findings& findings) {
  if (file.text.empty() || file.path != kDefaultSiteFile) return;
  std::error_code error;
  const fs::perms mode = fs::status(file.path, error).permissions();
  if (error || (mode & fs::perms::others_read) != fs::perms::none) return;
  findings.add({Severity::problem, "config-private", fmt::format("not every user can read '{}'", file.path),
                "With gpushim, cuInit fails for those who cannot.",
                fmt::format("sudo chmod a+r {}", file.path)});
}

void check_map(const Examination& e, Findings& findings) {
  const Facts& facts = e.preview.facts;
  const SettingValue& map = facts.settings[Setting::map];
  if (map.source != Source::site || facts.settings.map() != Map::list) return;
  int highest = 0;
  for_each_item(map.text, [&](const ListItem& item) {
    highest = std::max(highest, item.index);
    return true;
  });
  // A job's cgroup hides GPUs that the node still has.
  const int gpus = count_of(e.machine.gpus) + count_of(e.machine.unusable) + e.machine.unreachable;
  if (gpus == 0 || highest < gpus) return;
  findings.add({Severity::warning, "site-map-unused",
                fmt::format("{}, line {}: the map '{}' names position {}, but this node has {} GPU(s)",
                            facts.context.site_file.path, map.line, map.text, highest, gpus),
                "It fits no job here, so all ranks are placed in order.",
                fmt::format("list positions from 0 to {}", gpus - 1)});
}

}  // namespace

void check_site_file(const Examination& examination, Findings& findings) {
  check_mode(examination.preview.facts.context.site_file, findings);
  check_map(examination, findings);
  if (const Diagnostic& error = examination.preview.facts.settings.error_elsewhere) {
    findings.add({Severity::problem, std::string(error.code), std::string(error.cause),
                  "With gpushim, a program finds no GPU wherever that line's section holds.",
                  std::string(error.remedy)});
  }
}

}  // namespace gpushim::cli
