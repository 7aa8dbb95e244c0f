#include "known/programs/device_choice.h"

#include "model/name_patterns.h"

namespace gpushim {
namespace {

// "-k on g 4" for Kokkos, or "-pk gpu 4". With one GPU, or none named, LAMMPS takes what it sees.
bool tells_lammps_of_several_gpus(const Context& context) {
  const Span<const char*> words = context.program.arguments;
  string_view flag;
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    if (words[i][0] == '-') flag = words[i];
    const bool is_count = (has_word("-k -kokkos", flag) && has_word("g gpus", words[i])) ||
                          (has_word("-pk -package", flag) && has_word("gpu", words[i]));
    if (is_count && parse_int(words[i + 1]) > 1) return true;
  }
  return false;
}

// torch.distributed's ranks find each other by these, and its tutorials all call set_device(local_rank).
bool starts_torch_distributed(const Context& context) {
  return is_python(context.program) && context.environment.has("MASTER_ADDR") &&
         context.environment.has("MASTER_PORT");
}

// QUDA numbers the ranks of a host itself, whichever program it is linked into.
bool has_quda(const Context& context) {
  return std::ranges::any_of(context.libraries,
                             [](string_view name) { return has_prefix(name, "libquda.so"); });
}

struct RankSelector {
  string_view programs;  // patterns
  bool (*applies)(const Context&) = nullptr;
};

constexpr RankSelector kRankSelectors[] = {
    // In GROMACS, one rank lists the GPUs and assigns them to all.
    {"gmx gmx_* mdrun_mpi*"},
    // nccl-tests, and rccl-tests
    {"all_reduce_perf* all_gather_perf* alltoall*_perf* broadcast_perf* gather_perf* hypercube_perf* "
     "reduce_perf* "
     "reduce_scatter_perf* scatter_perf* sendrecv_perf*"},
    {"lmp lmp_* lammps*", tells_lammps_of_several_gpus},
    {"*", starts_torch_distributed},
    {"*", has_quda},
};

}  // namespace

bool selects_by_rank(const Context& context) {
  return std::ranges::any_of(kRankSelectors, [&](const RankSelector& row) {
    return names_program(row.programs, context.program.name) &&
           (row.applies == nullptr || row.applies(context));
  });
}

bool is_python(const Program& program) {
  return !program.words.empty() && has_prefix(base_name(program.words[0]), "python");
}

}  // namespace gpushim
