// Spark, which tells a task its GPU through its own API, and sets no variable for it.
#pragma once

#include "model/rule.h"

namespace gpushim::spark {

Span<Rule> rules();

}  // namespace gpushim::spark
