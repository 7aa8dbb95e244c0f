#include "lease/link_file.h"

#include "lease/files/locked_file.h"
#include "lease/rules/connected_set.h"
#include "node/system/cpus.h"
#include "node/system/pci.h"

namespace gpushim::lease {
namespace {

struct Card {
  BusId bus_id;
  DirectLinks links;
  string_view pci_path;
  int numa;
  int socket;
};

// Not counting the root, which every device of a socket may have in common.
int count_common_bridges(string_view ours, string_view theirs) {
  constexpr int kRootAndLeadingSlash = 2;
  int common = 0;
  while (!ours.empty() && take_until(ours, '/') == take_until(theirs, '/')) ++common;
  return std::max(0, common - kRootAndLeadingSlash);
}

Connection connection_between(const Card& a, const Card& b) {
  return {.direct_links = static_cast<int>(std::ranges::count(a.links.peers, b.bus_id)) +
                          std::min(a.links.to_switches, b.links.to_switches),
          .common_bridges = count_common_bridges(a.pci_path, b.pci_path),
          .same_socket = a.socket == b.socket,
          .same_numa_node = a.numa == b.numa};
}

// It asks the monitor about every card, which takes milliseconds for each.
Links measure_links(Arena& arena, string_view root, Span<Gpu> gpus, const Monitor& monitor) {
  const Topology topology = read_topology(arena, root);
  List<Card> cards(arena);
  for (const Gpu& gpu : gpus) {
    const int numa = numa_node_of(arena, root, gpu);
    const int index = topology.numa_index(numa);
    cards.push({gpu.bus_id, monitor.links(arena, gpu), pci_path_of(arena, root, gpu), numa,
                index >= 0 ? topology.numa_nodes[index].socket : -1});
  }
  List<int> scores(arena);
  for (const Card& a : cards) {
    // The earlier card speaks for both, so that the scores are symmetric.
    for (const Card& b : cards)
      scores.push(&a == &b ? 0 : connection_between(*std::min(&a, &b), *std::max(&a, &b)).score());
  }
  return arena.exhausted() ? Links() : Links{count_of(gpus), scores};
}

FileName prefix_of_this_boot() {
  char boot[64];
  return FileName(kLinksPrefix).hex(hash_text(sys::read_file("/proc/sys/kernel/random/boot_id", boot)), 16)
         << '.';
}

// Anyone may have written it. The worst that wrong scores can do is to choose other free GPUs.
Links read_links(Arena& arena, int directory, const FileName& name, int gpus) {
  constexpr size_t kLongestScore = 8;
  const size_t limit = kLongestScore * gpus * gpus;
  const ProbedFile file(directory, name.c_str());
  auto* buffer = static_cast<char*>(arena.take(limit));
  const long length = sys::call(SYS_pread64, file.fd(), buffer, limit, 0);
  List<int> scores(arena);
  for (string_view rest(buffer, std::max(length, 0L)); has_part(rest, " ");)
    scores.push(parse_int(take_until(rest, ' ')).value_or(0));
  return count_of(scores) == gpus * gpus ? Links{gpus, scores} : Links();
}

void save_links(Arena& arena, int directory, const FileName& prefix, const FileName& name,
                const Links& links) {
  sys::Listing listing(arena, directory);
  while (const char* other = listing.next()) {
    if (name.view() == other || (has_prefix(other, kLinksPrefix) && !has_prefix(other, prefix)))
      sys::unlink(directory, other);
  }
  TextBuilder text(arena);
  for (const int score : links.scores) text << score << ' ';
  Draft draft(directory, text);
  if (draft.error() == 0) add_name(directory, draft.name(), directory, name);
}

}  // namespace

Links links_of(Arena& arena, const Directory& directory, string_view root, Span<Gpu> gpus,
               Span<PoolEntry> pool, const Monitor& monitor, bool keeps) {
  uint64_t key = hash_text(root);
  for (const Gpu& gpu : gpus) key = hash_text(gpu.uuid, key);
  const FileName prefix = prefix_of_this_boot();
  const FileName name = FileName(prefix).hex(key, 16);
  Links all = read_links(arena, directory.fd(), name, count_of(gpus));
  if (all.gpus == 0) {
    all = measure_links(arena, root, gpus, monitor);
    if (keeps) save_links(arena, directory.fd(), prefix, name, all);
  }
  List<int> scores(arena);
  for (const PoolEntry& a : pool) {
    for (const PoolEntry& b : pool)
      scores.push(all.between(static_cast<int>(a.gpu - gpus.data()), static_cast<int>(b.gpu - gpus.data())));
  }
  return arena.exhausted() ? Links() : Links{count_of(pool), scores};
}

}  // namespace gpushim::lease
