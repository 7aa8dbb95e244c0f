#include "commands/common/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/catalogue.h"
#include "known/vendors/nvidia.h"

namespace gpushim::cli {
namespace {

string_view name_of(Severity severity) {
  return severity == Severity::problem ? "problem" : severity == Severity::warning ? "warning" : "note";
}

// A report has room for more than the library's line: why it matters, and a command to paste.
struct Elaboration {
  string_view code;
  string_view why = {};
  string_view fix = {};  // {0} is the list's variable, and {1} the part of the list that works
  Severity as_warning = Severity::warning;
};

constexpr string_view kRanksOnOneGpu = "Ranks on one GPU slow each other down, and NCCL refuses them.";
constexpr Elaboration kElaborations[] = {
    {msg::kListNamesNoGpu.code,
     "The driver stops reading at the first entry that it cannot use, and refuses a list with a repeat.",
     "unset {0}   # or list GPUs from 0, without quotes: 0,1"},
    {msg::kListCutShort.code,
     "The driver silently drops whatever follows a number, and all from the first entry that it cannot use.",
     "export {0}={1}   # and add other GPUs one by one"},
    {"lists-do-not-compose",
     "HIP picks from what ROCr shows, by position. Slurm writes the same numbers into both variables, unless "
     "it detects the vendor or gres.conf has Flags=amd_gpu_env."},
    {msg::kRanksShare.code, kRanksOnOneGpu},
    {msg::kDaemonShort.code, kRanksOnOneGpu},
    {msg::kRanksCollide.code, kRanksOnOneGpu},
    {.code = msg::kFellToLock.code, .as_warning = Severity::note},
};

Finding finding_for(const Diagnostic& diagnostic, Severity severity, const Pool& pool, bool refused) {
  const auto* row = std::ranges::find(kElaborations, diagnostic.code, &Elaboration::code);
  const Elaboration more = row != std::end(kElaborations) ? *row : Elaboration();
  const string_view usual_why = refused ? "With gpushim, a program finds no GPU here."
                                        : "The program may not get the GPU that you expect.";
  return {severity == Severity::warning ? more.as_warning : severity, std::string(diagnostic.code),
          std::string(diagnostic.cause), std::string(more.why.empty() ? usual_why : more.why),
          more.fix.empty() || !has_prefix(diagnostic.cause, nvidia::kVisibleDevices)
              ? std::string(diagnostic.remedy)
              : fmt::format(fmt::runtime(more.fix), nvidia::kVisibleDevices, pool.before_devices)};
}

}  // namespace

void Findings::add(Finding finding) {
  if (has(finding.code)) return;
  const auto later = std::find_if(findings_.begin(), findings_.end(),
                                  [&](const Finding& f) { return f.severity > finding.severity; });
  findings_.insert(later, std::move(finding));
}

void Findings::add_from(const Binding& preview, std::initializer_list<string_view> except) {
  const Pool& pool = preview.facts.pool;
  const Assignment& assignment = preview.assignment;
  if (assignment.error && !contains(except, assignment.error.code))
    add(finding_for(assignment.error, Severity::problem, pool, assignment.outcome == Outcome::refused));
  for (const Diagnostic& warning : preview.effects.warnings) {
    if (!contains(except, warning.code)) add(finding_for(warning, Severity::warning, pool, false));
  }
}

void Findings::add_from(const Pool& pool) {
  if (pool.stop) add(finding_for(pool.stop->error, Severity::problem, pool, true));
  if (pool.warning) add(finding_for(pool.warning, Severity::warning, pool, false));
}

void Findings::add_warning(const Diagnostic& warning) {
  if (warning) add(finding_for(warning, Severity::warning, {}, false));
}

bool Findings::has(string_view code) const { return std::ranges::count(findings_, code, &Finding::code) > 0; }

bool Findings::has_problem() const {
  return !findings_.empty() && findings_[0].severity == Severity::problem;
}

std::string Findings::to_text() const {
  std::string text;
  for (const Finding& finding : findings_) {
    const Severity severity = finding.severity;
    const Colour colour = severity == Severity::problem   ? Colour::red
                          : severity == Severity::warning ? Colour::yellow
                                                          : Colour::cyan;
    text += fmt::format("\n{} {} {}\n  why: {}\n", paint(colour, std::string(name_of(severity)) + ':'),
                        printable(finding.saw), paint(Colour::faint, '[' + finding.code + ']'),
                        printable(finding.why));
    if (!finding.fix.empty()) text += fmt::format("  fix: {}\n", paint(Colour::bold, printable(finding.fix)));
  }
  return text;
}

Json Findings::to_json() const {
  Json list = Json::array();
  for (const Finding& f : findings_) {
    list.push_back({{"code", f.code},
                    {"severity", name_of(f.severity)},
                    {"saw", f.saw},
                    {"why", f.why},
                    {"fix", text_or_null(f.fix)}});
  }
  return list;
}

}  // namespace gpushim::cli
