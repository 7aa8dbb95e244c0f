// Separates gpushim's own arguments from those of the command that it runs. CLI11 must never see the latter:
// it reads "[64,128]" as a list of two words, and takes any flag that it knows, wherever that stands.
#pragma once

#include <functional>

#include "commands/common/commands.h"

namespace gpushim::cli {

enum class FlagKind { setting, without_value, may_have_value, with_value };

struct SplitArguments {
  Words own;      // for CLI11: the flags, then "--" and the operands
  Words command;  // exactly as typed
};

// Applies the flags of settings, and leaves them out. The command starts at the first word that is neither a
// flag, nor a flag's value, nor one of the `operands` that stand before it. Without that number there is no
// command. After "--" no word is a flag. `kind_of` is given a flag's name, with its dashes.
SplitArguments split_arguments(char** arguments, std::optional<size_t> operands,
                               const std::function<FlagKind(const std::string&)>& kind_of);

}  // namespace gpushim::cli
