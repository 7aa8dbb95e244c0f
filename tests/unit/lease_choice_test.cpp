#include "lease/rules/lease_choice.h"

#include <gtest/gtest.h>

#include "family.h"

namespace gpushim {
namespace {

TEST(LeaseChoice, Table) {
  constexpr uint32_t kTenth = kWholeGpu / 10;
  const Availability idle;
  const Availability full{.leased = kWholeGpu};
  const Availability reserved{.reserved = true};
  const auto tenths = [](uint64_t count) { return Availability{.leased = count * kTenth}; };
  const auto busy = [](uint64_t memory) {
    static constexpr GpuProcess kProcesses[] = {{1, 0}};
    return Availability{.load = {.memory_used = memory, .processes = kProcesses}};
  };
  const auto with_free = [](uint64_t memory) { return Availability{.load = {.memory_free = memory}}; };
  const struct {
    const char* name;
    LeaseRequest demand;
    std::vector<Availability> gpus;
    std::vector<int> chosen;
  } cases[] = {
      {"the first that is free", {}, {full, idle, idle}, {1}},
      {"several, in the pool's order", {2}, {idle, full, reserved}, {0, 2}},
      {"all or nothing", {2}, {full, idle}, {}},
      {"the user's reservation first", {}, {idle, reserved}, {1}},
      {"a share goes to the fullest that has room", {1, 4 * kTenth}, {idle, tenths(7), tenths(5)}, {2}},
      {"a share may fill a GPU exactly", {1, 3 * kTenth}, {idle, tenths(7)}, {1}},
      {"a whole GPU needs all of one", {}, {tenths(1)}, {}},
      {"use without a lease comes last", {}, {busy(1), idle}, {1}},
      {"and then the least loaded", {}, {busy(9), busy(2), busy(5)}, {1}},
      {"enough free memory", {1, kWholeGpu, 8}, {with_free(7), with_free(8)}, {1}},
      {"not what a waiter was promised", {}, {{.promised = true}, idle}, {1}},
      {"not outside the script's hold", {}, {{.excluded = true}, busy(1)}, {1}},
  };
  HeapArena arena;
  for (const auto& [name, demand, gpus, chosen] : cases)
    EXPECT_EQ(to_vector(choose_gpus(arena, demand, gpus)), chosen) << name;
}

}  // namespace
}  // namespace gpushim
