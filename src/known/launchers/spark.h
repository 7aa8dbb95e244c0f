// Spark, which tells a task its GPU through its own API, and sets no variable for it.
#pragma once

#include "model/context.h"

namespace gpushim::spark {

// An executor's JVM, or a Python worker of one.
inline bool runs_tasks(const Context& context) {
  return context.environment.has("PYTHON_WORKER_FACTORY_SECRET") ||
         (context.program.name == "java" &&
          std::ranges::any_of(context.program.arguments, [](string_view argument) {
            return has_prefix(argument, "org.apache.spark.") && has_suffix(argument, "ExecutorBackend");
          }));
}

}  // namespace gpushim::spark
