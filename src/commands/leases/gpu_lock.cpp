// gpu_lock: the interface of Iain Murray's script of that name, on gpushim's leases.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands/common/commands.h"
#include "commands/common/output.h"
#include "commands/common/people.h"
#include "commands/common/self.h"
#include "commands/leases/caller.h"
#include "commands/leases/keeper.h"
#include "commands/leases/occupancy.h"
#include "commands/leases/releasing.h"
#include "model/quantities.h"
#include "node/nvidia/driver.h"

namespace gpushim::cli {
namespace {

constexpr string_view kUsage = R"(
Usage:
  gpu_lock --id [PID]    Lock a board until the caller, or process PID, ends. Prints its id, or -1.
  gpu_lock --id-to-hog   Lock a board until it is freed. Prints its id, or -1.
  gpu_lock --free ID     Free a board that you locked.
  gpu_lock [--json]      List who holds each board.

Ids are CUDA device numbers. 'gpushim status' shows more.
)";

// The number by which the caller's CUDA knows each position of the pool.
std::vector<int> cuda_numbers(const Facts& facts) {
  if (facts.machine.has_instances() && count_entries(facts.pool.before_devices) > 1) {
    throw Failure(
        "MIG instances have no CUDA device numbers to hand out; use CUDA_VISIBLE_DEVICES=$(gpushim acquire)");
  }
  const VisibleList& list = facts.plan.pool.list;
  // Only the driver knows for sure, even where all cards are of one model.
  const bool is_order_known = facts.context.vendor->translates_lists;
  const bool asks_driver = !list.text && facts.machine.gpus.size() > 1 && !is_order_known;
  const Span<Uuid> order =
      asks_driver ? ask_driver_order(arena(), facts.context.environment, list) : Span<Uuid>();
  std::vector<int> numbers;
  for (const PoolEntry& entry : facts.pool.entries) {
    numbers.push_back(list.text        ? position_in(facts.pool.before_devices, entry.spelling)
                      : is_order_known ? entry.gpu->driver_ordinal
                      : !asks_driver   ? 0
                      : order.empty() && !facts.machine.renumbers(list.pci_order)
                          ? entry.gpu->index
                          : index_of(order, entry.gpu->uuid));
    if (numbers.back() < 0)
      throw Failure("the CUDA driver did not say how it numbers the GPUs; run 'gpushim doctor'");
  }
  return numbers;
}

int lock_board(const HoldDuration& hold_duration) {
  try {
    Hold hold(Purpose::hold_one_gpu, hold_duration);
    const int number = cuda_numbers(hold.facts())[hold.positions()[0]];
    hold.start_keeper();
    print(fmt::format("{}\n", number));
  } catch (const NoGpus&) {
    print("-1\n");
  } catch (const Failure& failure) {
    // Callers read the id alone, and some mix standard error into it.
    print("-1\n");
    if (failure.status != kExitBusy) throw;
  }
  return 0;
}

int free_board(const std::string& id) {
  const OwnPool own(Purpose::look_at_pool);
  const std::vector<int> numbers = cuda_numbers(own.facts);
  const auto found = std::find(numbers.begin(), numbers.end(), parse_int(trim(id)).value_or(-1));
  if (found == numbers.end())
    throw Failure(fmt::format("there is no board '{}'; run gpu_lock to list them", id));
  const auto position = static_cast<int>(found - numbers.begin());
  release_positions(own, {&position, 1}, {});
  print("Lock freed\n");
  return 0;
}

std::map<int, std::string> find_owners() try {
  const OwnPool own(Purpose::look_at_pool);
  const std::vector<int> numbers = cuda_numbers(own.facts);
  const Occupancy occupancy = read_occupancy(arena(), own);
  std::map<int, std::string> owners;
  for (size_t position = 0; position < numbers.size(); ++position) {
    const std::vector<LeaseReport>& leases = occupancy.gpus[position].leases;
    owners[numbers[position]] = leases.empty() ? "" : leases[0].user.empty() ? "unknown" : leases[0].user;
  }
  return owners;
} catch (const NoGpus&) {
  return {};
}

int list_boards(bool json) {
  Json boards = Json::array();
  std::string text;
  for (const auto& [id, owner] : find_owners()) {
    boards.push_back({{"id", id}, {"owner", text_or_null(owner)}});
    text += fmt::format("Board {}: {}\n", id, owner.empty() ? "free" : printable(owner));
  }
  json ? print_json({{"boards", boards}}) : print(text + std::string(kUsage));
  return 0;
}

}  // namespace

int run_gpu_lock(const Words& words) {
  const std::string action = words.empty() ? "" : words[0];
  if (action == "--id" && words.size() <= 2) {
    const auto pid = words.size() == 2 ? parse_int(trim(words[1])) : find_caller();
    if (!pid) throw Failure(fmt::format("--id '{}' is not valid; give a process id, or nothing", words[1]));
    return lock_board({*pid, {}, true});
  }
  if (action == "--free" && words.size() == 2) return free_board(words[1]);
  if (words.size() <= 1) {
    if (action == "--id-to-hog") return lock_board({find_caller(), kForever, true});
    if (action.empty() || action == "--json") return list_boards(!action.empty());
    if (action == "--help" || action == "-h" || action == "--version") {
      print(action == "--version" ? "gpushim " GPUSHIM_VERSION "\n" : kUsage.substr(1));
      return 0;
    }
  }
  throw Failure(fmt::format("gpu_lock does not take '{}'; see 'gpu_lock --help'", fmt::join(words, " ")));
}

}  // namespace gpushim::cli
