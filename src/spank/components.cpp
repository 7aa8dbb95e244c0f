#include "spank/components.h"

#include <utility>

namespace gpushim::spank {
namespace {

constexpr Message kDiffer{
    "components-differ",
    "Slurm keeps one --gpushim for a heterogeneous job, but its components have '{}' and '{}'",
    "give all the same, and put `gpushim exec FLAGS --` before the program that needs other settings"};
constexpr Message kDropped{"components-differ",
                           "sbatch drops a --gpushim that a heterogeneous job's first component lacks",
                           "give it to the first component, or to the srun that needs it"};
constexpr Message kAppliesToAll{
    "components-differ", "one component's --gpushim holds for all components of a heterogeneous job",
    "give it to each of them, or drop it and put `gpushim exec --` before the program that needs it"};

}  // namespace

Components::Problem Components::finish_component(Arena& arena, bool is_batch) {
  if (const auto own = std::exchange(current_, std::nullopt)) {
    if (agreed_ && agreed_->view() != own->view())
      return {diagnose(arena, kDiffer, {agreed_->view(), own->view()}), true};
    if (!agreed_ && has_one_without_ && is_batch) return {diagnose(arena, kDropped, {}), true};
    agreed_ = own;
  } else {
    has_one_without_ = true;
  }
  if (!agreed_ || !has_one_without_ || std::exchange(has_warned_, true)) return {};
  return {diagnose(arena, kAppliesToAll, {})};
}

}  // namespace gpushim::spank
