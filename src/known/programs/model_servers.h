// vLLM and SGLang. They give their workers no rank variable, but their command lines say how many GPUs they
// will use.
#pragma once

#include "model/launcher.h"

namespace gpushim {

// On one node. It is 0 for any other program.
RankCount gpus_of_model_server(Arena& arena, const Context& context);

}  // namespace gpushim
