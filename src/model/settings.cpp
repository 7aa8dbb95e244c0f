#include "model/settings.h"

#include "base/catalogue.h"
#include "model/index_ranges.h"
#include "model/quantities.h"

namespace gpushim {
namespace {

using Number = std::optional<int64_t>;

// For a setting whose text is all that matters.
Number accept_if(bool is_good) { return is_good ? Number(0) : Number(); }

template <auto parse>
Number as_number(string_view text) {
  const auto value = parse(text);
  return value ? Number(static_cast<int64_t>(*value)) : Number();
}

Number parse_switch(string_view text) {
  const Text<8> word = lower_case<8>(text);
  return has_word("yes true on", word) ? Number(1) : has_word("no false off", word) ? Number(0) : Number();
}

Number parse_variable_name(string_view name) {
  return accept_if(!is_digit(name[0]) && std::all_of(name.begin(), name.end(), [](char c) {
    return c == '_' || is_digit(c) || to_lower(c) != to_upper(c);
  }));
}

Number parse_gpu_count(string_view text) {
  const int count = parse_int(text).value_or(0);
  return count >= 1 && count <= static_cast<int>(kMaxGpus) ? Number(count) : Number();
}

// A context alone takes half of the least.
Number parse_memory(string_view text) {
  const Number bytes = as_number<parse_size>(text);
  return bytes == 0 || bytes >= int64_t{1} << 30 ? bytes : Number();
}

Number parse_devices(string_view list) {
  return accept_if(for_each_item(list, [](const ListItem& item) { return !item.is_dash(); }));
}

Number parse_positions(string_view list) {
  const bool is_good = for_each_item(list, [](const ListItem& item) { return item.uuid.empty(); });
  return is_good ? Number(static_cast<int64_t>(Map::list)) : Number();
}

bool has_control_characters(string_view text) {
  return std::any_of(text.begin(), text.end(),
                     [](char c) { return static_cast<unsigned char>(c) < ' ' || c == '\x7f'; });
}

Number parse_label(string_view label) {
  return accept_if(label.size() <= 64 && !has_control_characters(label));
}

Number parse_program_names(string_view names) { return accept_if(!has_control_characters(names)); }

Number parse_path(string_view path) { return accept_if(path[0] == '/' && path.size() < 3800); }

// The default comes first.
constexpr Keyword kPolicies[] = {
    {"auto", Policy::automatic}, {"rank", Policy::rank}, {"lock", Policy::lock}, {"off", Policy::off}};
constexpr Keyword kGpuCounts[] = {{"split", kSplitGpus}, {"all", kAllGpus}};
constexpr Keyword kMaps[] = {{"block", Map::block}, {"cyclic", Map::cyclic}, {"closest", Map::closest}};
constexpr Keyword kViews[] = {{"only", View::only}, {"rank", View::rank}, {"first", View::first}};
constexpr Keyword kStrays[] = {{"warn", Stray::warn}, {"deny", Stray::deny}, {"allow", Stray::allow}};
constexpr Keyword kUnranked[] = {{"lease", Unranked::lease},
                                 {"share", Unranked::lease},
                                 {"keep", Unranked::keep},
                                 {"spread", Unranked::spread}};
constexpr Keyword kSwitch[] = {{"0", 0}, {"1", 1}};
constexpr Keyword kNearness[] = {{"none", Nearness::none}, {"closest", Nearness::closest}};
constexpr Keyword kWaits[] = {{"forever", kForever}};
constexpr Keyword kLogLevels[] = {{"warn", LogLevel::warn},
                                  {"error", LogLevel::error},
                                  {"info", LogLevel::info},
                                  {"debug", LogLevel::debug}};

constexpr SettingSpec kSpecs[] = {
    {.setting = Setting::policy,
     .variable = "GPUSHIM_POLICY",
     .flag = "--policy",
     .placeholder = "POLICY",
     .keywords = kPolicies,
     .moves_ranks = true,
     .accepts = "auto, rank, lock or off",
     .help = "How the GPU is chosen; auto is rank where there is one, and lock elsewhere"},
    {.setting = Setting::rank_var,
     .variable = "GPUSHIM_RANK_VAR",
     .flag = "--rank-var",
     .placeholder = "NAME",
     .parse = parse_variable_name,
     .site_default = SiteDefault::needs_its_variable,
     .moves_ranks = true,
     .accepts = "the name of a variable, without a $",
     .help = "The variable that holds the rank on this node; detected by default"},
    {.setting = Setting::devices,
     .variable = "GPUSHIM_DEVICES",
     .flag = "--devices",
     .placeholder = "LIST",
     .parse = parse_devices,
     .site_default = SiteDefault::gives_way,
     .takes_list = true,
     .moves_ranks = true,
     .accepts = "indices, ranges or UUIDs, such as 2 or 0-3,6",
     .help = "The part of the pool to choose from; all of it by default"},
    {.setting = Setting::gpus,
     .variable = "GPUSHIM_GPUS",
     .flag = "--gpus",
     .placeholder = "N",
     .keywords = kGpuCounts,
     .parse = parse_gpu_count,
     .built_in = 1,
     .site_default = SiteDefault::gives_way,
     .moves_ranks = true,
     .accepts = "a number from 1 to 256, split or all (--devices names particular GPUs)",
     .help = "GPUs for each rank, or for the whole job under a lease; 1 by default. split divides the pool "
             "among the ranks, and all is the whole of it"},
    {.setting = Setting::map,
     .variable = "GPUSHIM_MAP",
     .flag = "--map",
     .placeholder = "MAP",
     .keywords = kMaps,
     .parse = parse_positions,
     .site_default = SiteDefault::gives_way,
     .takes_list = true,
     .moves_ranks = true,
     .accepts = "block, cyclic, closest, or pool positions such as 3,2,1,0",
     .help = "Which rank gets which GPU; by default closest for pinned ranks, and else block. In a list, - "
             "is a rank that gets none"},
    {.setting = Setting::view,
     .variable = "GPUSHIM_VIEW",
     .flag = "--view",
     .placeholder = "VIEW",
     .keywords = kViews,
     .moves_ranks = true,
     .accepts = "rank, only or first",
     .help = "What a rank sees: only its own GPUs, the pool with its own at the position of "
             "its rank, or the pool with its own first. By default, what its launcher and program need"},
    {.setting = Setting::cpu_bind,
     .variable = "GPUSHIM_CPU_BIND",
     .flag = "--cpu-bind",
     .placeholder = "HOW",
     .keywords = kNearness,
     .site_default = SiteDefault::gives_way,
     .moves_ranks = true,
     .accepts = "none or closest",
     .help = "closest moves a rank to the CPUs and memory beside its GPU; none by default"},
    {.setting = Setting::share,
     .variable = "GPUSHIM_SHARE",
     .flag = "--share",
     .placeholder = "FRACTION",
     .parse = as_number<parse_share>,
     .built_in = kWholeGpu,
     .accepts = "a fraction from 0.001 to 1, such as 0.2 or 1/3",
     .help = "The part of a GPU to lease, counted and not enforced; 1 by default"},
    {.setting = Setting::min_free,
     .variable = "GPUSHIM_MIN_FREE",
     .flag = "--min-free",
     .placeholder = "SIZE",
     .parse = as_number<parse_size>,
     .accepts = "a size with its unit, such as 8G or 512M",
     .help = "Lease only a GPU with this much free memory, however full it is otherwise"},
    {.setting = Setting::wait,
     .variable = "GPUSHIM_WAIT",
     .flag = "--wait",
     .placeholder = "DURATION",
     .keywords = kWaits,
     .parse = parse_duration,
     .when_bare = "forever",
     .accepts = "a duration such as 90, 10m or 1h30m, or forever",
     .help = "How long to queue for a lease; 0 by default, and forever when the flag stands alone"},
    {.setting = Setting::lock_dir,
     .variable = "GPUSHIM_LOCK_DIR",
     .flag = "--lock-dir",
     .placeholder = "DIR",
     .parse = parse_path,
     .takes_path = true,
     .accepts = "the absolute path of a directory",
     .help = "Where leases are kept; /dev/shm by default"},
    {.setting = Setting::log,
     .variable = "GPUSHIM_LOG",
     .flag = "--log",
     .placeholder = "LEVEL",
     .keywords = kLogLevels,
     .built_in = static_cast<int64_t>(LogLevel::warn),
     .accepts = "error, warn, info or debug",
     .help = "What to print on standard error; warn by default, and info adds a line for each bind"},
    {.setting = Setting::stray,
     .variable = "GPUSHIM_STRAY",
     .flag = "--stray",
     .placeholder = "ACTION",
     .keywords = kStrays,
     .accepts = "warn, deny or allow",
     .help =
         "Under the views rank and first, what to do about a context on another rank's GPU; warn by default"},
    {.setting = Setting::name,
     .variable = "GPUSHIM_NAME",
     .flag = "--name",
     .placeholder = "LABEL",
     .parse = parse_label,
     .accepts = "one line of at most 64 bytes",
     .help = "A label for the job, which status shows and cancel takes"},
    {.setting = Setting::unranked,
     .variable = "GPUSHIM_UNRANKED",
     .flag = "--unranked",
     .placeholder = "ACTION",
     .keywords = kUnranked,
     .accepts = "lease, keep or spread",
     .help = "What a process with no rank does: lease a GPU (the default, also spelled share), or keep all "
             "that it "
             "sees. spread gives each worker inside a lease the job's least used GPU"},
    {.setting = Setting::exempt,
     .variable = "GPUSHIM_EXEMPT",
     .flag = "--exempt",
     .placeholder = "NAMES",
     .parse = parse_program_names,
     .accepts = "names of programs or scripts, with commas between",
     .help = "Programs to leave alone, besides the vendors' services and display servers. Names may have "
             "wildcards"},
    {.setting = Setting::nic,
     .variable = "GPUSHIM_NIC",
     .flag = "--nic",
     .placeholder = "HOW",
     .keywords = kNearness,
     .moves_ranks = true,
     .accepts = "none or closest",
     .help = "closest gives a rank the network port nearest to its GPU; none by default"},
    {.setting = Setting::config,
     .variable = "GPUSHIM_CONFIG",
     .flag = "--config",
     .placeholder = "FILE",
     .parse = parse_path,
     .takes_path = true,
     .moves_ranks = true,
     .accepts = "the absolute path of a file",
     .help = "The file of defaults; /etc/gpushim.conf by default, and /dev/null for none"},
    {.setting = Setting::memory,
     .variable = "GPUSHIM_MEMORY",
     .flag = "--memory",
     .placeholder = "SIZE",
     .parse = parse_memory,
     .accepts = "a size of at least 1G with its unit, such as 10G, or 0 for no limit",
     .help = "Lease this much of each GPU's memory, and keep the job within it; no limit by default"},
    {.setting = Setting::mps,
     .variable = "GPUSHIM_MPS",
     .flag = "--mps",
     .placeholder = "0|1",
     .keywords = kSwitch,
     .parse = parse_switch,
     .when_bare = "1",
     .accepts = "0 or 1",
     .help = "Run the job's processes under an MPS daemon of its own, so that they share GPUs efficiently"},
};

constexpr bool has_one_row_for_each_setting() {
  size_t row = 0;
  for (const SettingSpec& spec : kSpecs) {
    if (static_cast<size_t>(spec.setting) != row++) return false;
  }
  return row == static_cast<size_t>(Setting::count);
}
static_assert(has_one_row_for_each_setting());

bool is_too_long(string_view list) {
  size_t count = 0;
  for_each_item(list, [&](const ListItem&) { return ++count <= kMaxGpus; });
  return count > kMaxGpus;
}

}  // namespace

Span<SettingSpec> setting_specs() { return kSpecs; }

const SettingSpec& spec_of(Setting setting) { return kSpecs[static_cast<size_t>(setting)]; }

bool Settings::asks_for_lease() const {
  using enum Setting;
  return !set_by_user(unranked) &&
         std::ranges::any_of(std::array{gpus, devices, share, min_free, memory, wait},
                             [&](Setting setting) { return set_by_user(setting); });
}

bool Settings::asks_for_choice() const {
  using enum Setting;
  return std::ranges::any_of(kSpecs, [&](const SettingSpec& spec) {
    return is_set(spec.setting) &&
           !contains(std::array{lock_dir, log, stray, name, exempt, config}, spec.setting);
  });
}

uint32_t Settings::users_digest() const {
  uint64_t digest = 0;
  for (const SettingSpec& spec : kSpecs) {
    if (spec.moves_ranks && set_by_user(spec.setting))
      digest = hash_text(text(spec.setting), digest + static_cast<uint64_t>(spec.setting) + 1);
  }
  return static_cast<uint32_t>(digest ^ digest >> 32);
}

uint32_t Settings::placement_digest() const {
  const auto moves_program = [&](const SettingSpec& spec) {
    return spec.moves_ranks && (*this)[spec.setting].is_for_program;
  };
  return std::ranges::any_of(kSpecs, moves_program)
             ? static_cast<uint32_t>(hash_text(program_names, users_digest()))
             : users_digest();
}

Result<SettingValue> parse_setting(Arena& arena, Setting setting, string_view origin, string_view value) {
  const SettingSpec& spec = spec_of(setting);
  const string_view text = clean_value(value);
  if (text.empty()) return SettingValue{{}, spec.built_in};
  for (const Keyword& keyword : spec.keywords) {
    if (equals_ignoring_case(text, keyword.word)) return SettingValue{text, keyword.number, Source::user};
  }
  if (spec.takes_list && is_too_long(text)) return diagnose(arena, msg::kListTooLong, {origin, kMaxGpus});
  const Number number = spec.parse != nullptr ? spec.parse(text) : Number();
  if (!number) return diagnose(arena, msg::kBadSetting, {origin, value, spec.accepts});
  return SettingValue{text, *number, Source::user};
}

}  // namespace gpushim
