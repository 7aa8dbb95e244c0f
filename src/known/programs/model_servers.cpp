#include "known/programs/model_servers.h"

#include "base/catalogue.h"

namespace gpushim {
namespace {

// A server's options are all its own, so unlike a launcher's they can be looked for anywhere on the line.
class Options {
 public:
  explicit Options(Span<const char*> words) : words_(words) {}

  // The value of the last option that has one of these names. Both servers take _ for -.
  Value find(string_view names) const {
    Value found;
    for (size_t i = 0; i < words_.size(); ++i) {
      string_view value = words_[i];
      Text<48> name;
      for (const char c : take_until(value, '=')) name << (c == '_' ? '-' : c);
      if (!name.empty() && has_word(names, name))
        found = has_part(words_[i], "=") || i + 1 == words_.size() ? value : words_[i + 1];
    }
    return found;
  }

  // The servers refuse a value that is no number, so it need not be refused here.
  int64_t size(string_view names) const {
    return std::clamp<int64_t>(parse_int(trim(find(names).value_or(""))).value_or(1), 1, kMaxGpus);
  }

 private:
  Span<const char*> words_;
};

int64_t gpus_of_vllm(const Options& options) {
  const int64_t replica = options.size("-tp --tensor-parallel-size") *
                          options.size("-pp --pipeline-parallel-size") *
                          options.size("-pcp --prefill-context-parallel-size");
  constexpr string_view kLocalReplicas = "-dpl --data-parallel-size-local";
  if (options.find(kLocalReplicas)) return replica * options.size(kLocalReplicas);
  // A server that is told its rank runs just that one replica.
  if (options.find("-dpn --data-parallel-rank")) return replica;
  return replica * options.size("-dp --data-parallel-size") / options.size("-n --nnodes");
}

int64_t gpus_of_sglang(const Options& options) {
  // With data-parallel attention, the replicas divide the GPUs of tensor parallelism among themselves.
  const int64_t replicas =
      options.find("--enable-dp-attention") ? 1 : options.size("--dp --dp-size --data-parallel-size");
  return options.size("--tp --tp-size --tensor-parallel-size") *
         options.size("--pp --pp-size --pipeline-parallel-size") * replicas / options.size("--nnodes");
}

}  // namespace

RankCount gpus_of_model_server(Arena& arena, const Context& context) {
  const Program& program = context.program;
  const bool is_vllm = program.name == "vllm" || has_prefix(program.name, "vllm.entrypoints.");
  const bool is_sglang = has_word("sglang sglang.launch_server sglang_router.launch_server", program.name);
  if (!is_vllm && !is_sglang) return 0;
  const Options options(program.arguments);
  if (options.find("--config"))
    return diagnose(arena, msg::kCountUncertain, {program.name, "that may be in its configuration file"});
  return static_cast<int>(
      std::clamp<int64_t>(is_vllm ? gpus_of_vllm(options) : gpus_of_sglang(options), 1, kMaxGpus));
}

}  // namespace gpushim
