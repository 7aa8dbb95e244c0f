// Programs that only pass their command on to a server, which has neither the lease nor its variables.
#pragma once

#include "model/context.h"

namespace gpushim::cli {

bool hands_job_to_server(Arena& arena, const Context& context);

}  // namespace gpushim::cli
