#include "interpose/memory/charges.h"

#include <map>

#include "seeded.h"

namespace gpushim {
namespace {

TEST(Charges, AgreesWithAMap) {
  for_seeds(20, [](Draw& draw) {
    Charges charges;
    std::map<uint64_t, uint64_t> expected;
    for (uint64_t step = 1; step < 5000; ++step) {
      const uint64_t key = static_cast<uint64_t>(draw.between(1, 700)) << 21;
      ASSERT_EQ(charges.find(Charged::array, key), nullptr);
      if (step % 1000 == 0) {
        charges.remove_if([](const Charge& charge) { return charge.bytes % 3 == 0; });
        std::erase_if(expected, [](const auto& entry) { return entry.second % 3 == 0; });
      }
      ASSERT_EQ(charges.remove(Charged::address, key).value_or(Charge()).bytes, expected[key]);
      if (expected[key] == 0) charges.add({Charged::address, key, step});
      expected[key] = expected[key] == 0 ? step : 0;
    }
  });
}

}  // namespace
}  // namespace gpushim
