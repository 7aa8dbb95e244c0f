#include "commands/jobs/request.h"

#include <sys/stat.h>
#include <unistd.h>

#include "commands/common/job_records.h"
#include "commands/common/self.h"
#include "commands/common/system_files.h"
#include "known/saved_text.h"
#include "known/schedulers/allocation.h"
#include "lease/claims/holds.h"
#include "model/vendor.h"

namespace gpushim::cli {
namespace {

bool is_in_lease_or_allocation(const Context& context) {
  return !context.saved.empty() || has_prefix(name_of_allocation(arena(), context), "job") ||
         find_holder() != 0;
}

bool describes_surroundings(const Context& context, string_view entry) {
  const string_view name = take_until(entry, '=');
  for (string_view prefixes = "SLURM_ SLURMD_ PBS_ LSB_ FLUX_ SGE_ _CONDOR_ _GPUSHIM_FIRST";
       !prefixes.empty();) {
    if (has_prefix(name, take_until(prefixes, ' '))) return true;
  }
  return name == kAssignmentVariable || has_word(context.vendor->variables, name);
}

Words own_variables() {
  Words variables;
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
  return variables;
}

// The list that the user had set before the outer job narrowed it.
void restore_list(const Context& context, Words& variables) {
  const std::optional<SavedAssignment> saved = parse_saved(arena(), context.saved);
  if (!saved || !saved->before.text || saved->parent_assigned_by != AssignedBy::nothing ||
      saved->lease.kind == lease::Kind::sublease || !name_of_allocation(arena(), context).empty())
    return;
  Context without_list = context;
  without_list.environment = {};
  List<Change> changes(arena());
  context.vendor->write_list(arena(), without_list, saved->before, changes);
  for (const Change& change : changes) {
    if (change.value) variables.emplace_back(arena().concat(change.name, '=', *change.value));
  }
}

}  // namespace

int find_holder() {
  static const int holder =
      lease::find_holds(arena(), {arena(), valid_settings(observe_self()).lock_dir()}, {}, getpid()).holder;
  return holder;
}

JobRequest own_request(char** arguments) {
  std::error_code ignored;
  JobRequest request{std::filesystem::current_path(ignored), umask(0), {}, own_variables()};
  umask(request.umask);
  while (*arguments != nullptr) request.arguments.emplace_back(*arguments++);
  const Context context = observe_self();
  if (!is_in_lease_or_allocation(context)) return request;
  std::erase_if(request.variables,
                [&](const std::string& entry) { return describes_surroundings(context, entry); });
  restore_list(context, request.variables);
  return request;
}

void add_own_surroundings(JobRequest& request) {
  static const Context context = observe_self();
  static const bool is_inside = is_in_lease_or_allocation(context);
  if (!is_inside) return;
  const auto is_wanted = [&](const std::string& entry) { return describes_surroundings(context, entry); };
  std::erase_if(request.variables, is_wanted);
  std::ranges::copy_if(own_variables(), std::back_inserter(request.variables), is_wanted);
}

// Names and values are bytes, which JSON could not keep. Each field ends in a NUL.
std::string write_request(const JobRequest& request) {
  const Words first = {request.directory, std::to_string(request.umask),
                       std::to_string(request.arguments.size())};
  std::string text;
  for (const Words* fields : {&first, &request.arguments, &request.variables}) {
    for (const std::string& field : *fields) (text += field) += '\0';
  }
  return text;
}

std::optional<JobRequest> read_request(const std::string& id) {
  const std::string text = read_whole_file(path_of_job(id, kRequestSuffix));
  string_view rest = text;
  JobRequest request{std::string(take_until(rest, '\0')), 0, {}, {}};
  const std::optional<int> mask = parse_int(take_until(rest, '\0'));
  const int count = parse_int(take_until(rest, '\0')).value_or(0);
  while (!rest.empty())
    (count_of(request.arguments) < count ? request.arguments : request.variables)
        .emplace_back(take_until(rest, '\0'));
  if (!mask || count == 0 || count_of(request.arguments) < count || text.back() != '\0') return {};
  request.umask = *mask;
  return request;
}

}  // namespace gpushim::cli
