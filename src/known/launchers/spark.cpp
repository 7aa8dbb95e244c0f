#include "known/launchers/spark.h"

namespace gpushim::spark {
namespace {

// An executor's JVM, or a Python worker of one.
bool runs_tasks(const Context& context) {
  return context.environment.has("PYTHON_WORKER_FACTORY_SECRET") ||
         (context.program.name == "java" &&
          std::ranges::any_of(context.program.arguments, [](string_view argument) {
            return has_prefix(argument, "org.apache.spark.") && has_suffix(argument, "ExecutorBackend");
          }));
}

bool is_left_to_spark(const Situation& s) {
  return runs_tasks(s.context) && !s.settings.set_by_user(Setting::unranked) && !s.settings.asks_for_lease();
}

constexpr Rule kRules[] = {
    // Spark's addresses count in all that the executor sees. A task may also put its own into the list.
    {.name = "Spark's choice",
     .applies = [](const Situation& s) { return is_left_to_spark(s) && s.inherited.list.text; },
     .action = Action::adopt,
     .reason = "given by Spark",
     .for_worker = true},
    {.name = "Spark tells the task",
     .applies = is_left_to_spark,
     .action = Action::skip,
     .reason = "Spark tells each task which GPU to use"},
};

}  // namespace

Span<Rule> rules() { return kRules; }

}  // namespace gpushim::spark
