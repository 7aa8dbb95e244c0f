// A node and a lease directory for the binding loop's tests.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "decide/choose/leases.h"
#include "model/driver_answer.h"

namespace gpushim {

// Four cards of one model. As on a real node, the kernel lists a card that the driver skips, and only a
// survey shows which that is.
class MadeUpNode final : public MachineReader {
 public:
  std::set<int> skipped;
  bool has_partitions = false;
  // For the last process.
  int surveys = 0;
  std::optional<std::vector<int>> cards_shown;  // once its driver is running

  void begin_process() {
    surveys = 0;
    cards_shown.reset();
  }

  Machine read(Arena& arena, const Context& /*context*/, const Needs& needs) override {
    surveys += needs.survey ? 1 : 0;
    List<Gpu> gpus(arena);
    for (const int number : needs.survey ? working_cards() : std::vector{0, 1, 2, 3}) {
      Gpu gpu = card(number);
      gpu.index = count_of(gpus);
      if (!needs.identity && !needs.survey) gpu.uuid.clear();
      gpus.push(gpu);
    }
    Machine machine;
    machine.gpus = gpus;
    machine.listed = true;
    machine.is_surveyed = needs.survey;
    machine.has_mig = needs.survey && has_partitions;
    return machine;
  }

  // The driver reads its list only until it has started.
  DriverAnswer start_driver(Arena& arena, string_view list) {
    const std::vector<int> shown = cards_shown.value_or(cards_named_by(list));
    if (shown.empty()) return {DriverAnswer::found_no_gpu};
    cards_shown = shown;
    List<ShownDevice> devices(arena);
    for (const int number : shown) devices.push({card(number).uuid, card(number).bus_id});
    return {DriverAnswer::running, devices};
  }

  static Gpu card(int number) {
    Gpu gpu;
    gpu.uuid << "aaaaaaa" << number << "-0000-0000-0000-000000000000";
    gpu.bus_id << "0000:0" << number << ":00.0";
    return gpu;
  }

 private:
  std::vector<int> working_cards() const {
    std::vector<int> cards{0, 1, 2, 3};
    std::erase_if(cards, [&](int number) { return skipped.contains(number); });
    return cards;
  }

  std::vector<int> cards_named_by(string_view list) const {
    const std::vector<int> working = working_cards();
    std::vector<int> named;
    while (!list.empty()) {
      const string_view entry = take_until(list, ',');
      const auto found = std::ranges::find_if(working, [&](const int& number) {
        return parse_int(entry) == &number - working.data() || card(number).full_uuid().view() == entry;
      });
      if (found == working.end()) break;
      named.push_back(*found);
    }
    return named;
  }
};

// Every GPU is free, unless a test has prepared other answers.
class MadeUpLeases final : public Leases {
 public:
  Holds holds;
  bool inherited_is_live = false;
  std::string rival;                   // of an inherited lease that has ended
  std::vector<LeaseResult> refusals;   // the answers to the next requests
  std::vector<LeaseRequest> requests;  // all that have been made

  bool is_live(Arena& /*arena*/, const Facts& /*facts*/, const SavedAssignment& /*saved*/) override {
    return inherited_is_live;
  }
  Holds find_holds(Arena& /*arena*/, const Facts& /*facts*/) override { return holds; }

  Grant take(Arena& arena, const Facts& facts, const LeaseRequest& request) override {
    requests.push_back(request);
    if (requests.size() <= refusals.size())
      return {refusals[requests.size() - 1], {"refused", "as prepared"}};
    Grant grant = find_unheld(arena, facts, request);
    TextBuilder uuids(arena);
    for (const int position : grant.positions) uuids.separate(",") << request.pool[position].gpu->uuid;
    grant.id = facts.context.fresh_id;
    grant.lease = {uuids, request.share};
    return grant;
  }

  Grant find_unheld(Arena& arena, const Facts& /*facts*/, const LeaseRequest& request) override {
    const int count = request.gpus;
    return {.positions = request.is_sublease() ? request.holds.positions.first(count)
                                               : consecutive_positions(arena, 0, count)};
  }

  Rejoining rejoin(Arena& /*arena*/, const Facts& /*facts*/, const Assignment& assignment) override {
    return {assignment.lease, rival};
  }

  LaunchGpus agree_on_gpus(Arena& arena, const Facts& facts, const LaunchChooser& chooser) override {
    List<int> loads(arena);
    loads.resize(facts.pool.size(), 0);
    return {chooser.choose(loads)};
  }

  Rendezvous meet(Arena& arena, const Facts& /*facts*/, const Arrival& arrival) override {
    return {List<Pinning>(arena, arrival.known)};
  }
};

}  // namespace gpushim
