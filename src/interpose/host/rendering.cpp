#include "interpose/host/rendering.h"

#include <atomic>

#include "base/catalogue.h"
#include "base/print.h"
#include "base/sys.h"
#include "bind/environ.h"
#include "interpose/host/snapshot.h"

namespace gpushim::rendering {
namespace {

struct Kept {
  GraphicsGpus gpus;
  std::optional<uint64_t> state;  // of the process, for as long as they hold
};

constexpr Kept kNoGpu{{.is_narrowed = true}, {}};
constinit std::atomic<const Kept*> kept;

uint64_t state_of_process() {
  uint64_t state = sys::pid();
  current_environment().for_each(
      "", [&](string_view name, string_view value) { state = hash_text(value, hash_text(name, state)); });
  return state;
}

const GraphicsGpus& keep(const GraphicsGpus& gpus, std::optional<uint64_t> state) {
  Arena& lasting = session::lasting_arena();
  const Kept* copy = lasting.keep([&] {
    return Kept{{gpus.is_narrowed, List<Uuid>(lasting, gpus.shown), List<Uuid>(lasting, gpus.own),
                 lasting.concat(gpus.spelled)},
                state};
  });
  kept = copy != nullptr ? copy : &kNoGpu;
  return kept.load()->gpus;
}

}  // namespace

void follow_running_driver(const GraphicsGpus& gpus) { keep(gpus, {}); }

const GraphicsGpus& remember(const GraphicsGpus& gpus) {
  // Another thread may have started CUDA meanwhile.
  const GraphicsGpus* known = recall();
  return known != nullptr ? *known : keep(gpus, state_of_process());
}

const GraphicsGpus* recall() {
  const Kept* last = kept;
  return last != nullptr && (!last->state || last->state == state_of_process()) ? &last->gpus : nullptr;
}

// It is said whatever the log's level, because most programs would go on with a software renderer.
void report_missing(const GraphicsGpus& gpus, Span<Uuid> devices, string_view api) {
  static std::atomic<bool> has_said;
  const auto is_listed = [&](const Uuid& uuid) { return !uuid.empty() && contains(devices, uuid); };
  if (std::ranges::all_of(gpus.own, is_listed) || has_said.exchange(true)) return;
  sys::Scratch arena;
  print_diagnostic(diagnose(arena, msg::kNoGraphicsDevice, {api, gpus.spelled}));
}

}  // namespace gpushim::rendering
