#include "spank/job_environment.h"

namespace gpushim::spank {
namespace {

// The options of the job and of its outer steps, in order. Slurm keeps variables that start with SLURM even
// under --export=NONE, so this is how the steps inside inherit them.
constexpr string_view kInherited = "SLURM_GPUSHIM";
// Slurm's own copy of sbatch's or salloc's option, which srun reads as if it had been typed.
constexpr string_view kSlurmsCopy = "SLURM_SPANK__SLURM_SPANK_OPTION_gpushim_gpushim";
constexpr string_view kPreloads = "LD_PRELOAD";
constexpr string_view kAsanOptions = "ASAN_OPTIONS";
constexpr string_view kAnyLinkOrder = "verify_asan_link_order=0";
constexpr size_t kLongestVariable = 131000;  // about the kernel's limit

constexpr Message kNoLibrary{"no-library", "the Slurm plugin cannot read '{}' or '{}' on this node",
                             "ask the administrator to install all of gpushim there, or use --gpushim=off"};
constexpr Message kBadPath{"colon-in-path", "the loader cannot preload '{}', which has a colon or a space",
                           "ask the administrator to move gpushim, or use --gpushim=off"};
constexpr Message kListFull{"variable-too-long", "{} is too long to add to",
                            "shorten it, or use --gpushim=off"};

// A list with colons or spaces between its entries, without those that `is_ours` picks.
template <typename Predicate>
string_view without(Arena& arena, string_view list, Predicate is_ours) {
  TextBuilder kept(arena);
  while (!list.empty()) {
    const string_view entry = head(list, list.find_first_of(": "));
    if (!is_ours(entry)) kept << head(list, entry.size() + 1);
    list = skip(list, entry.size() + 1);
  }
  return head(kept, kept.view().find_last_not_of(": ") + 1);
}

bool is_gpushim(string_view library) { return has_prefix(base_name(library), "libgpushim.so"); }

// The two lists that the plugin adds to.
struct Lists {
  string_view preloads;
  string_view asan_options;
};

// Without what the plugin added for an outer step, perhaps on another node.
Lists users_lists(Arena& arena, const Environment& environment, const Libraries& libraries) {
  const auto is_ours = [&](string_view entry) {
    return entry == libraries.gpushim || entry == libraries.asan_defaults;
  };
  const string_view preloads = environment[kPreloads];
  const string_view options = environment[kAsanOptions];
  if (!has_part(preloads, libraries.asan_defaults)) return {preloads, options};
  return {without(arena, preloads, is_ours),
          without(arena, options, [](string_view option) { return option == kAnyLinkOrder; })};
}

// The library goes first, so that no other hook of dlsym can skip it. Only a sanitizer's runtime goes before
// it. A user who preloads another installation of gpushim keeps that one.
Lists with_gpushim(Arena& arena, const Lists& users, const Libraries& libraries) {
  if (has_part(users.preloads, "libgpushim.so")) return users;
  const string_view first = head(users.preloads, users.preloads.find_first_of(": "));
  const bool is_sanitizer = has_part(first, "san.so") || has_part(first, "libclang_rt.");
  const string_view rest = is_sanitizer ? skip(users.preloads, first.size() + 1) : users.preloads;
  TextBuilder preloads(arena);
  (preloads << (is_sanitizer ? first : "")).separate(":")
      << libraries.gpushim << ':' << libraries.asan_defaults;
  if (!rest.empty()) preloads << ':' << rest;
  return {preloads, arena.concat(kAnyLinkOrder, users.asan_options.empty() ? "" : ":", users.asan_options)};
}

Diagnostic check_preload(Arena& arena, const Libraries& libraries, const Lists& lists) {
  if (!libraries.are_readable)
    return diagnose(arena, kNoLibrary, {libraries.gpushim, libraries.asan_defaults});
  if (libraries.gpushim.find_first_of(": ") != string_view::npos)
    return diagnose(arena, kBadPath, {libraries.gpushim});
  if (lists.preloads.size() > kLongestVariable) return diagnose(arena, kListFull, {kPreloads});
  if (lists.asan_options.size() > kLongestVariable) return diagnose(arena, kListFull, {kAsanOptions});
  return {};
}

void set_lists(const Environment& environment, const Lists& lists, List<Change>& changes) {
  const auto set = [&](string_view name, string_view value) {
    if (environment[name] != value) changes.push({name, value.empty() ? Value() : Value(value)});
  };
  set(kPreloads, lists.preloads);
  set(kAsanOptions, lists.asan_options);
}

// The option that this step or job was given itself, as it will be added to kInherited. Empty if there is
// none.
string_view own_option(Arena& arena, const Job& job) {
  Value option = job.option;
  // Under `sbatch --export=NONE`, Slurm 22.05 tells the batch script's plugin nothing, and only its copy is
  // left.
  if (const Value copy = job.environment.find(kSlurmsCopy); !option && copy)
    option = option_text(copy->data());
  if (!option) return {};
  const string_view text = arena.concat(",on", option->empty() ? "" : ",", *option);
  // In salloc's shell, every srun repeats salloc's option.
  return has_suffix(arena.concat(',', job.environment[kInherited]), text) ? "" : skip(text, 1);
}

// A variable that is set already beats these, because it is newer, or the user's own.
void add_defaults(const Environment& environment, Span<Change> defaults, List<Change>& changes) {
  for (const Change& variable : defaults) {
    const auto is_same = [&](const Change& change) { return change.name == variable.name; };
    if (!environment.find(variable.name) && std::none_of(changes.begin(), changes.end(), is_same))
      changes.push(variable);
  }
}

// Whether a line that is not valid was meant to turn gpushim on for all.
bool mentions_on(Span<char*> arguments) {
  return std::any_of(arguments.begin(), arguments.end(),
                     [](const char* argument) { return has_word(lower_case<256>(argument), "on", ','); });
}

}  // namespace

string_view option_text(const char* value) {
  return value == nullptr || string_view(value) == "(null)" ? "" : value;
}

Result<PluginOption> parse_option(Arena& arena, string_view text) {
  return parse_option(arena, "--gpushim", text);
}

Result<PluginOption> parse_site_arguments(Arena& arena, Span<char*> arguments) {
  TextBuilder text(arena);
  for (const char* argument : arguments) text.separate(",") << argument;
  return parse_option(arena, "plugstack.conf: spank_gpushim.so", text);
}

JobSetup decide(Arena& arena, const Job& job, const Libraries& libraries) {
  const Environment& environment = job.environment;
  const string_view own_text = own_option(arena, job);
  TextBuilder all_text(arena);
  all_text << environment[kInherited];
  if (!own_text.empty()) all_text.separate(",") << own_text;
  const bool has_option = !all_text.empty();
  const Result<PluginOption> all = parse_option(arena, all_text);
  if (!all) return {.was_asked = true, .problem = all.error(), .is_fatal = true};

  // One bad argument voids the whole line: the others might break jobs without it.
  const Result<PluginOption> site = parse_site_arguments(arena, job.site_arguments);
  JobSetup setup{.was_asked = has_option && all->is_on.value_or(true)};
  setup.is_on = has_option ? setup.was_asked : site && site->is_on.value_or(false);
  if (!site && (setup.was_asked || (!has_option && mentions_on(job.site_arguments))))
    setup.problem = site.error();

  List<Change> changes(arena);
  Lists lists = users_lists(arena, environment, libraries);
  if (setup.is_on && !job.rejects_preload) {
    const Lists added = with_gpushim(arena, lists, libraries);
    if (const Diagnostic error = check_preload(arena, libraries, added)) {
      setup = {.was_asked = setup.was_asked, .problem = error, .is_fatal = setup.was_asked};
    } else {
      lists = added;
    }
  }
  if (setup.is_on) {
    changes.append(parse_option(arena, own_text)->variables);
    add_defaults(environment, all->variables, changes);
    add_defaults(environment, site->variables, changes);
  } else if (has_option && has_part(lists.preloads, "libgpushim.so")) {
    lists.preloads = without(arena, lists.preloads, is_gpushim);
  }
  set_lists(environment, lists, changes);
  if (has_option) changes.append({{{kInherited, all_text.view()}, {kSlurmsCopy, {}}}});
  setup.changes = changes;
  return setup;
}

}  // namespace gpushim::spank
