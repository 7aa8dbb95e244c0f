#include "description.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <random>

namespace kernel_double {
namespace {

using std::string;
using std::string_view;

constexpr NvU32 kFirstDefaultBus = 0x10;
constexpr NvU32 kBusesPerCard = 4;
constexpr NvU32 kBusesOfASwitch = 2;

// The same seed gives the same UUID on every machine, so a failure can be repeated.
Uuid make_uuid(const char* prefix, NvU32 seed) {
  Uuid uuid{.text = prefix};
  std::mt19937 random(seed);
  for (size_t i = 0; i < uuid.bytes.size(); ++i) {
    uuid.bytes[i] = static_cast<NvU8>(random());
    char digits[3];
    snprintf(digits, sizeof digits, "%02x", uuid.bytes[i]);
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) uuid.text += '-';
    uuid.text += digits;
  }
  return uuid;
}

std::vector<string_view> split(string_view text, char separator) {
  std::vector<string_view> parts;
  for (size_t end = text.find(separator); end != string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

string in_quotes(string_view text) { return "'" + string(text) + "'"; }

// Each of the functions below returns an error, or an empty string.

// Reads the number in "NAME=NUMBER", which may be hexadecimal after "0x".
string read_number(string_view option, NvU32 least, NvU32 most, NvU32& number) {
  string_view digits = option.substr(option.find('=') + 1);
  const bool is_hex = digits.starts_with("0x");
  if (is_hex) digits.remove_prefix(2);
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, is_hex ? 16 : 10);
  if (error == std::errc() && end == digits.end() && number >= least && number <= most) return "";
  return in_quotes(option) + " needs a number from " + std::to_string(least) + " to " + std::to_string(most);
}

string read_link(string_view option, Gpu& gpu, std::vector<Gpu>& gpus) {
  NvU32 peer = 0;
  if (string error = read_number(option, 0, gpus.size() - 1, peer); !error.empty()) return error;
  if (peer == gpu.index) return in_quotes(option) + " links a card to itself; name another, counting from 0";
  gpu.linked.insert(peer);
  gpus[peer].linked.insert(gpu.index);
  return "";
}

string read_option(string_view option, Gpu& gpu, std::vector<Gpu>& gpus) {
  if (option.starts_with("bus=")) return read_number(option, kBusesOfASwitch + 1, 255, gpu.bus);
  if (option.starts_with("minor=")) return read_number(option, 0, NV_MAX_DEVICES - 1, gpu.minor);
  if (option.starts_with("mib=")) return read_number(option, 1024, 1 << 20, gpu.mib);
  if (option.starts_with("numa=")) return read_number(option, 0, 63, gpu.numa_node);
  if (option.starts_with("switch="))
    return read_number(option, 0, NV_MAX_DEVICES - 1, gpu.pci_switch.emplace());
  if (option.starts_with("link=")) return read_link(option, gpu, gpus);
  if (option.starts_with("mig=")) {
    if (gpu.model->mig_slots == 0) return in_quotes(gpu.model->key) + " has no MIG; use a30, a100 or h100";
    return read_number(option, 0, gpu.model->mig_slots, gpu.mig_instances.emplace());
  }
  if (option == "dead") {
    gpu.start_status = NV_ERR_OPERATING_SYSTEM;
  } else if (option == "lost") {
    gpu.start_status = NV_ERR_GPU_IS_LOST;
  } else if (option == "denied") {
    gpu.is_denied = true;
  } else if (option == "nomemory") {
    gpu.reports_memory = false;
  } else if (option == "nopids") {
    gpu.process_list = ProcessList::none;
  } else if (option == "hostpids") {
    gpu.process_list = ProcessList::with_host_pids;
  } else if (option == "nopidmemory") {
    gpu.process_list = ProcessList::without_memory;
  } else {
    return in_quotes(option) +
           " is no option of a card; use dead, lost, denied, nomemory, nopids, hostpids, nopidmemory, "
           "bus=N, minor=N, mib=N, numa=N, switch=N, link=N or mig=N";
  }
  return "";
}

string read_card(string_view card, Gpu& gpu, std::vector<Gpu>& gpus) {
  const std::vector<string_view> words = split(card, ':');
  const auto model = std::ranges::find(models(), words[0], &Model::key);
  if (model == models().end()) {
    string error = in_quotes(words[0]) + " is no model; use one of:";
    for (const Model& known : models()) error.append(" ").append(known.key);
    return error;
  }
  gpu.model = &*model;
  gpu.mib = model->mib;
  gpu.minor = gpu.index;
  gpu.bus = kFirstDefaultBus + kBusesPerCard * gpu.index;
  for (const string_view option : std::span(words).subspan(1)) {
    if (string error = read_option(option, gpu, gpus); !error.empty()) return error;
  }
  return "";
}

string check_against_others(const Gpu& gpu, const std::vector<Gpu>& gpus) {
  const string card = "card " + std::to_string(gpu.index);
  if (gpu.linked.size() > kNvLinksPerGpu)
    return card + " has too many links; give it at most " + std::to_string(kNvLinksPerGpu);
  for (const Gpu& other : gpus) {
    if (&other == &gpu) continue;
    if (other.bus == gpu.bus)
      return "two cards have bus=" + std::to_string(gpu.bus) + "; give " + card + " another";
    if (other.minor == gpu.minor)
      return "two cards have minor=" + std::to_string(gpu.minor) + "; give " + card + " another";
    if (!other.pci_switch || other.pci_switch == gpu.pci_switch) continue;
    const BusRange taken = buses_of_switch(gpus, *other.pci_switch);
    if (gpu.bus >= taken.first && gpu.bus <= taken.last) {
      return "switch=" + std::to_string(*other.pci_switch) + " takes the buses " +
             std::to_string(taken.first) + " to " + std::to_string(taken.last) + "; give " + card +
             " a bus outside them";
    }
  }
  return "";
}

string read_cards(string_view text, std::vector<Gpu>& gpus) {
  const std::vector<string_view> cards = split(text, ',');
  if (cards.size() > NV_MAX_DEVICES)
    return std::to_string(cards.size()) + " cards are too many; name at most " +
           std::to_string(NV_MAX_DEVICES);
  gpus.resize(cards.size());
  for (NvU32 index = 0; index < cards.size(); ++index) {
    gpus[index].index = index;
    if (string error = read_card(cards[index], gpus[index], gpus); !error.empty()) return error;
  }
  for (const Gpu& gpu : gpus) {
    if (string error = check_against_others(gpu, gpus); !error.empty()) return error;
  }
  return "";
}

}  // namespace

Uuid Gpu::uuid() const { return make_uuid("GPU", id()); }

Uuid Gpu::instance_uuid(NvU32 instance) const { return make_uuid("MIG", id() + instance); }

Description parse_description(string_view text) {
  Description description;
  description.error = read_cards(text, description.gpus);
  return description;
}

BusRange buses_of_switch(const std::vector<Gpu>& gpus, NvU32 pci_switch) {
  BusRange range = {.first = 255, .last = 0};
  for (const Gpu& gpu : gpus) {
    if (gpu.pci_switch != pci_switch) continue;
    range = {std::min(range.first, gpu.bus - kBusesOfASwitch), std::max(range.last, gpu.bus)};
  }
  return range;
}

}  // namespace kernel_double
