#include "known/launchers/command_line.h"

#include "base/catalogue.h"
#include "known/schedulers/allocation.h"

namespace gpushim {
namespace {

constexpr int kOneForEachGpu = kMaxGpus;

// A launcher's options, without their leading dashes and with - in place of _. No list can be complete, since
// launchers gain options, so one that is in none is never assumed to be of either kind.
struct Grammar {
  string_view counts;  // they take a value, and bear on the number of ranks
  string_view switches;
  string_view with_value;
  string_view with_two_values = {};
};

constexpr Grammar kTorchrun{
    // It takes abbreviations.
    "npr npro nproc nproc-p nproc-pe nproc-per nproc-per-n nproc-per-no nproc-per-nod nproc-per-node",
    "standalone m module no-python run-path virtual-local-rank use-env",
    "nnodes node-rank master-addr master-port local-addr rdzv-backend rdzv-endpoint rdzv-id rdzv-conf "
    "max-restarts monitor-interval start-method event-log-handler role log-dir r redirects t tee "
    "local-ranks-filter logs-specs numa-binding signals-to-handle duplicate-stdout-filters "
    "duplicate-stderr-filters"};

constexpr Grammar kAccelerate{
    "num-processes num-machines gpu-ids config-file",
    "q quiet cpu multi-gpu tpu m module no-python debug use-deepspeed use-fsdp use-megatron-lm "
    "use-parallelism-config same-network enable-cpu-affinity dynamo-use-fullgraph dynamo-use-dynamic "
    "dynamo-use-regional-compilation",
    "mixed-precision dynamo-backend dynamo-mode machine-rank main-process-ip main-process-port rdzv-backend "
    "rdzv-conf role log-dir t tee monitor-interval main-training-function deepspeed-config-file "
    "deepspeed-hostfile deepspeed-multinode-launcher offload-optimizer-device offload-param-device "
    "gradient-clipping zero3-init-flag zero3-save-16bit-model fsdp-sharding-strategy fsdp-auto-wrap-policy "
    "fsdp-transformer-layer-cls-to-wrap fsdp-backward-prefetch fsdp-state-dict-type fsdp-offload-params"};

constexpr Grammar kDeepSpeed{
    "num-gpus num-accelerators i include",
    "q quiet module no-python no-local-rank no-ssh no-ssh-check force-multi save-pid elastic-training "
    "bind-cores-to-rank",
    "H hostfile e exclude master-addr master-port launcher launcher-args enable-each-rank-log autotuning "
    "bind-core-list venv-script"};

// Open MPI, Hydra, MVAPICH's mpirun_rsh, Cray's aprun and horovodrun. Where they use one letter differently,
// as -d and -s, it is left out.
constexpr Grammar kMpi{
    "n np c num-proc pes N npernode ppn pes-per-node map-by",
    "q quiet v verbose l label debug oversubscribe nooversubscribe allow-run-as-root nolocal noprefix "
    "pernode "
    "bynode bycore byslot bind-to-core bind-to-socket use-hwthread-cpus report-bindings display-map "
    "display-allocation tag-output timestamp-output merge-stderr-to-stdout leave-session-attached "
    "preload-binary prepend-rank print-rank-map print-all-exitcodes envall envnone genvall genvnone enable-x "
    "disable-x disable-auto-cleanup disable-hostname-propagation pmi-port profile skip-launch-node export "
    "export-all ssh rsh gloo mpi tcp autotune disable-cache no-transfer line-buffer",
    "H host hosts f hostfile machinefile default-hostfile rf rankfile x bind-to rank-by membind binding "
    "cpu-bind cpu-list cpu-set wd wdir path prefix am tune launch-agent launcher launcher-exec bootstrap "
    "bootstrap-exec rmk iface envlist genvlist stdin output output-filename outfile-pattern errfile-pattern "
    "prepend-pattern preload-files display report-uri report-pid ompi-server personality nameserver "
    "localhost demux topolib order-nodes network-interface timeline-filename mpi-args log-level",
    "mca gmca omca pmixmca prtemca env genv"};

// Calls visit(name, value) for each of the launcher's options that bear on the count. Its options end where
// the user's program begins, whose own -n must not be taken for the launcher's.
//
// The word after an unknown option may be its value, or the program. That makes no difference unless a count
// comes later. If one does, the unknown option is returned.
template <typename Visitor>
string_view for_each_count(Span<const char*> words, const Grammar& grammar, Visitor visit) {
  string_view unknown;
  for (size_t i = 0; i < words.size() && words[i][0] == '-' && string_view(words[i]) != "--"; ++i) {
    const string_view option = words[i];
    string_view value = option;
    Text<48> name;
    for (const char c : take_until(value, '=')) {
      if (c != '-' || !name.empty()) name << (c == '_' ? '-' : c);
    }
    const bool counts = has_word(grammar.counts, name);
    if (counts && !unknown.empty()) return unknown;
    if (!has_part(option, "=") && !has_word(grammar.switches, name) && i + 1 < words.size() &&
        words[i + 1][0] != '-') {
      value = words[++i];
      const bool has_two = has_word(grammar.with_two_values, name);
      if (has_two && !has_part(value, "=")) ++i;
      const bool is_known = counts || has_two || has_word(grammar.with_value, name);
      if (!is_known && unknown.empty() && !parse_number(value)) unknown = option;
    }
    if (counts) visit(name.view(), value);
  }
  return {};
}

int count_in(string_view text) { return std::min<int>(parse_int(trim(text)).value_or(0), 1 << 20); }

Diagnostic uncertain(Arena& arena, const Context& context, string_view why) {
  return diagnose(arena, msg::kCountUncertain, {context.program.name, why});
}

RankCount unless_doubted(Arena& arena, const Context& context, string_view unknown_option, int count) {
  if (unknown_option.empty()) return count;
  return uncertain(arena, context,
                   arena.concat("gpushim does not know whether '", unknown_option, "' takes a value"));
}

RankCount accelerate_workers(Arena& arena, const Context& context) {
  Span<const char*> words = context.program.arguments;
  if (!words.empty() && string_view(words[0]) == "launch") words = words.subspan(1);
  int processes = 0;
  int listed = 0;
  int machines = 1;
  bool has_file = false;
  const string_view unknown = for_each_count(words, kAccelerate, [&](string_view name, string_view value) {
    if (name == "num-processes") processes = count_in(value);
    if (name == "num-machines") machines = std::max(1, count_in(value));
    if (name == "gpu-ids") listed = value == "all" ? kOneForEachGpu : count_entries(value);
    has_file |= name == "config-file";
  });
  if (has_file && processes == 0 && listed == 0)
    return uncertain(arena, context, "that is in its configuration file");
  return unless_doubted(arena, context, unknown, processes > 0 ? processes / machines : listed);
}

}  // namespace

RankCount torchrun_workers(Arena& arena, const Context& context) {
  if (has_prefix(context.program.name, "accelerate")) return accelerate_workers(arena, context);
  string_view count = context.environment["PET_NPROC_PER_NODE"];
  const string_view unknown = for_each_count(context.program.arguments, kTorchrun,
                                             [&](string_view, string_view value) { count = value; });
  return unless_doubted(arena, context, unknown,
                        has_word("gpu auto cpu", count) ? kOneForEachGpu : count_in(count));
}

bool torchrun_has_one_node(const Context& context) {
  const auto is_one = [](string_view nodes) { return nodes == "1" || nodes == "1:1"; };
  bool has_one = !has_prefix(context.program.name, "accelerate") &&
                 is_one(context.environment.find("PET_NNODES").value_or("1"));
  Grammar grammar = kTorchrun;
  grammar.counts = "nn nno nnod nnode nnodes";
  const string_view unknown = for_each_count(
      context.program.arguments, grammar, [&](string_view, string_view nodes) { has_one &= is_one(nodes); });
  return has_one && unknown.empty();
}

RankCount deepspeed_workers(Arena& arena, const Context& context) {
  int count = 0;
  const string_view unknown =
      for_each_count(context.program.arguments, kDeepSpeed, [&](string_view name, string_view value) {
        if (has_prefix(name, "num")) count = count_in(value);
        // "localhost:0,1@other:2"
        if (!has_prefix(name, "num") && has_part(value, ":")) count = count_entries(take_until(value, '@'));
      });
  return unless_doubted(arena, context, unknown, count);
}

// Without a number, a launcher goes by its hosts, slots, sockets or cores, which only it knows.
RankCount mpi_ranks(Arena& arena, const Context& context) {
  const Program& program = context.program;
  int total = 0;
  int per_node = 0;
  bool all_are_counted = true;
  // Colons separate several programs, each with options of its own.
  for (Span<const char*> words = program.arguments; !words.empty();) {
    const int colon = index_of(words, string_view(":"));
    const Span<const char*> own = colon < 0 ? words : words.first(colon);
    int count = 0;
    const string_view unknown = for_each_count(own, kMpi, [&](string_view name, string_view value) {
      if (has_word("n np c num-proc pes", name)) count = count_in(value);
      if (has_word("N npernode ppn pes-per-node", name)) per_node = count_in(value);
      if (name == "map-by" && take_until(value, ':') == "ppr" && has_part(value, ":node"))
        per_node = count_in(take_until(value, ':'));
    });
    if (!unknown.empty()) return unless_doubted(arena, context, unknown, 0);
    // Hydra starts one rank of a bare program, unless a scheduler has given it slots.
    const bool starts_one = has_part(context.executable, "hydra") && !own.empty() && own[0][0] != '-' &&
                            name_of_allocation(arena, context).empty();
    all_are_counted &= count > 0 || starts_one;
    total = std::min(total + std::max(count, 1), kOneForEachGpu);
    words = words.subspan(colon < 0 ? words.size() : colon + 1);
  }
  if (per_node > 0) return all_are_counted ? std::min(per_node, total) : per_node;
  if (!all_are_counted) return uncertain(arena, context, "its command line has no -n");
  return total;
}

}  // namespace gpushim
