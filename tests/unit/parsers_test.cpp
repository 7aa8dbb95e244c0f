#include "decide/pool/make_pool.h"
#include "family.h"
#include "known/launchers/table.h"
#include "known/saved_text.h"
#include "known/schedulers/slurm.h"
#include "known/vendors/table.h"
#include "model/pool.h"
#include "model/quantities.h"
#include "model/saved_assignment.h"
#include "model/settings.h"
#include "seeded.h"
#include "sim/enumeration.h"

namespace gpushim {
namespace {

constexpr int64_t kSecond = 1'000'000'000;

TEST(Quantities, Durations) {
  EXPECT_EQ(parse_duration("90"), 90 * kSecond);
  EXPECT_EQ(parse_duration("0.25"), kSecond / 4);
  EXPECT_EQ(parse_duration("1H30m"), 5400 * kSecond);
  EXPECT_EQ(parse_duration("1.5 hours"), 5400 * kSecond);
  EXPECT_EQ(parse_duration("Forever"), kForever);
  for (const char* bad : {"", "m", "-1", "1h30", "1x", "1e3", "1,5h", "99999999999d"}) {
    EXPECT_FALSE(parse_duration(bad)) << bad;
  }
}

TEST(Quantities, Sizes) {
  EXPECT_EQ(parse_size("8G"), 8ULL << 30);
  EXPECT_EQ(parse_size("1.5 gib"), 3ULL << 29);
  EXPECT_EQ(parse_size("0"), 0U);
  for (const char* bad : {"8", "G", "-1G", "8GG", "8G1", "99999999999T"})
    EXPECT_FALSE(parse_size(bad)) << bad;
}

TEST(Quantities, OneNthFitsExactlyNTimes) {
  for (uint32_t parts = 1; parts <= 1000; ++parts) {
    const uint32_t share = parse_share("1/" + std::to_string(parts)).value_or(kWholeGpu + 1);
    EXPECT_EQ(kWholeGpu / share, parts);
    EXPECT_EQ(parse_share(describe_share(share)), share);
  }
  EXPECT_EQ(parse_share("0.2"), kWholeGpu / 5);
  EXPECT_EQ(parse_share("20%"), kWholeGpu / 5);
  for (const char* bad : {"0", "1.1", "2", "1/0", "0.0001", "0,2", "-0.2", "1/3/4", "0.5/2"}) {
    EXPECT_FALSE(parse_share(bad)) << bad;
  }
}

TEST(Settings, SpacesQuotesAndCaseChangeNothing) {
  for_seeds(500, [](Draw& draw) {
    std::string word = draw.one_of({"block", "cyclic", "closest"});
    HeapArena arena;
    const std::string original = word;
    for (char& c : word) c = draw.between(0, 1) == 0 ? c : to_upper(c);
    const std::string quote = draw.one_of({"", "'", "\""});
    const std::string text =
        draw.joined({" ", "\t"}, 2) + quote + word + quote + draw.joined({" ", "\r", "\n"}, 2);
    const auto typed = parse_setting(arena, Setting::map, "", text);
    ASSERT_TRUE(typed);
    EXPECT_EQ(typed->number, parse_setting(arena, Setting::map, "", original)->number);
  });
}

TEST(Settings, EachTakesAGoodValueAndNamesABadOne) {
  const struct {
    Setting setting;
    const char* good;
    int64_t number;
    const char* bad;
  } cases[] = {
      {Setting::policy, "lock", static_cast<int>(Policy::lock), "locks"},
      {Setting::rank_var, "MY_RANK", 0, "$MY_RANK"},
      {Setting::devices, "0-3,GPU-8932", 0, "0,,1"},
      {Setting::gpus, "256", 256, "257"},
      {Setting::map, "3 2 1 0", static_cast<int>(Map::list), "GPU-8932"},
      {Setting::view, "first", static_cast<int>(View::first), "all"},
      {Setting::cpu_bind, "closest", static_cast<int>(Nearness::closest), "near"},
      {Setting::share, "1/3", kWholeGpu / 3, "0,2"},
      {Setting::min_free, "8G", int64_t{8} << 30, "8"},
      {Setting::wait, "2m", 120 * kSecond, "soon"},
      {Setting::lock_dir, "/run/leases", 0, "leases"},
      {Setting::log, "error", static_cast<int>(LogLevel::error), "loud"},
      {Setting::stray, "deny", static_cast<int>(Stray::deny), "refuse"},
      {Setting::name, "lr 0.1", 0, "a label that goes on and on, well past the room that status has for it"},
      {Setting::unranked, "keep", static_cast<int>(Unranked::keep), "off"},
      {Setting::exempt, "monitor.py, backup*", 0, "one\ttwo"},
      {Setting::nic, "closest", static_cast<int>(Nearness::closest), "mlx5_0"},
      {Setting::config, "/opt/site.conf", 0, "site.conf"},
      {Setting::memory, "10G", int64_t{10} << 30, "100M"},
      {Setting::mps, "on", 1, "private"},
  };
  EXPECT_EQ(std::size(cases), setting_specs().size());
  HeapArena arena;
  for (const auto& [setting, good, number, bad] : cases) {
    const auto parsed = parse_setting(arena, setting, "X", good);
    EXPECT_TRUE(parsed && parsed->number == number && parsed->text == good) << good;
    const Diagnostic error = parse_setting(arena, setting, "X", bad).error();
    EXPECT_TRUE(has_part(error.cause, head(bad, string_view(bad).find('\t'))) &&
                has_suffix(error.remedy, spec_of(setting).accepts))
        << bad;
  }
}

// The simulator reads the grammar with code of its own.
TEST(Pool, AgreesWithTheSimulatedDriver) {
  sim::Machine machine;
  std::vector<Gpu> gpus;
  for (const char* start : {"aa11", "aa22", "bb33", "cc44"}) {
    Gpu gpu;
    gpu.index = static_cast<int>(machine.cards.size());
    gpu.uuid << start << "0000-0000-0000-0000-000000000000";
    gpus.push_back(gpu);
    machine.cards.emplace_back().uuid = gpu.full_uuid().view();
  }
  Machine node;
  node.gpus = gpus;
  node.listed = true;
  for_seeds(20000, [&](Draw& draw) {
    const std::vector<std::string> entries = {"0",          "1",
                                              "2",          "3",
                                              " 2 ",        "03",
                                              "+1",         "1-3",
                                              "4",          "-1",
                                              "all",        "",
                                              "\"0\"",      "GPU-aa",
                                              "4294967298", "GPU-aa1",
                                              "GPU-c",      " GPU-bb",
                                              "GPU-dd",     "GPU-A-A2",
                                              "MIG-aa11",   "GPU-bb330000000000000000000000000000 x"};
    std::string list = draw.one_of(entries);
    for (int more = draw.between(0, 4); more > 0; --more) list += "," + draw.one_of(entries);
    HeapArena arena;
    std::vector<long> ours;
    std::vector<long> theirs;
    if (const Pool pool = read_list(arena, default_vendor(), {list, true}, node); !pool.stop) {
      for (const PoolEntry& entry : pool.entries) ours.push_back(entry.gpu->index);
    }
    for (const sim::Device& device : sim::enumerate(machine, list.c_str(), nullptr).devices) {
      theirs.push_back(device.card - machine.cards.data());
    }
    EXPECT_EQ(ours, theirs) << list;
  });
}

TEST(Pool, DevicesPicksInItsOwnOrder) {
  for_seeds(2000, [&](Draw& draw) {
    std::string digits = "01234567";
    std::string devices;
    for (int count = draw.between(1, 8); count > 0; --count) {
      const int position = draw.between(0, static_cast<int>(digits.size()) - 1);
      (devices += devices.empty() ? "" : ",") += digits[position];
      digits.erase(position, 1);
    }
    HeapArena arena;
    EXPECT_EQ(
        make_pool(arena, {.vendor = &default_vendor()}, {{"7,0,6,1,5,2,4,3", true}, devices}, {}).spelled,
        devices);
  });
}

TEST(SavedAssignment, SurvivesWritingAndNoTruncationPassesForIt) {
  HeapArena arena;
  const Diagnostic warnings[] = {{"code", "a: b|c", "d; e", true}};
  SavedAssignment saved{.id = ~uint64_t{0},
                        .rank = {&launcher_with_key("openmpi"), "RANK", 3, 8},
                        .visible = "4,MIG-GPU-aa/7/0,5",
                        .assigned = "5"};
  const string_view fields = write_saved(arena, saved);
  for (size_t length = 0; length < fields.size(); ++length)
    EXPECT_FALSE(parse_saved(arena, head(fields, length))) << length;
  saved.warnings = warnings;
  const SavedAssignment read = parse_saved(arena, write_saved(arena, saved)).value_or(SavedAssignment());
  EXPECT_EQ(std::tie(read.visible, read.assigned, read.rank.launcher, read.rank.number, read.id),
            std::tie(saved.visible, saved.assigned, saved.rank.launcher, saved.rank.number, saved.id));
  EXPECT_TRUE(std::ranges::equal(read.warnings, warnings));
}

TEST(Arena, StopsGrowingWhenMemoryRunsOut) {
  Arena arena([](size_t) -> void* { return nullptr; });
  EXPECT_EQ(arena.concat("text", 1), "");
  EXPECT_TRUE(arena.exhausted());
}

TEST(Slurm, TaskLists) {
  for_seeds(1000, [](Draw& draw) {
    std::vector<int> expanded;
    std::string list;
    for (int runs = draw.between(1, 5); runs > 0; --runs) {
      const int tasks = draw.between(1, 12);
      const int nodes = draw.between(1, 12);
      expanded.insert(expanded.end(), nodes, tasks);
      list += (list.empty() ? "" : ",") + std::to_string(tasks) +
              (nodes > 1 ? "(x" + std::to_string(nodes) + ")" : "");
    }
    expanded.push_back(0);
    for (size_t node = 0; node < expanded.size(); ++node) {
      EXPECT_EQ(slurm::tasks_on_node(list, static_cast<int>(node)), expanded[node]);
    }
  });
}

}  // namespace
}  // namespace gpushim
