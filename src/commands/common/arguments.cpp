#include "commands/common/arguments.h"

#include <algorithm>

#include "commands/common/self.h"
#include "exec/flags.h"

namespace gpushim::cli {
namespace {

bool is_flag(string_view word) { return word.size() > 1 && word[0] == '-' && !is_digit(word[1]); }

// Short flags may stand together, as in -qv. Then the first speaks for all.
std::string name_of_flag(const std::string& word) {
  return word.substr(0, word[1] == '-' ? word.find('=') : 2);
}

// CLI11 would read "--flag=" as a flag whose value is the next word, and "-n=1" as one whose value is "=1".
void push_flag(Words& words, const std::string& name, const std::string& value) {
  const bool is_apart = value.empty() || name[1] != '-';
  words.push_back(is_apart ? name : name + '=' + value);
  if (is_apart) words.push_back(value);
}

}  // namespace

SplitArguments split_arguments(char** arguments, std::optional<size_t> operands,
                               const std::function<FlagKind(const std::string&)>& kind_of) {
  char** end = arguments;
  while (*end != nullptr) ++end;
  char** const separator = std::find(arguments, end, string_view("--"));
  Words own;
  Words found;
  bool flags_have_ended = false;
  char** next = arguments;
  // In "--wait podman image --", the next word is needed as an operand.
  const auto next_is_spare = [&] {
    return !operands ||
           (separator != end && separator - next > static_cast<ptrdiff_t>(*operands - found.size()));
  };

  while (next != end) {
    const bool is_operand = flags_have_ended || !is_flag(*next);
    if (is_operand && found.size() == operands) break;
    const std::string word = *next++;
    if (is_operand || word == "--") {
      flags_have_ended |= !is_operand;
      if (!operands || is_operand) (operands ? found : own).push_back(word);
      continue;
    }
    const std::string name = name_of_flag(word);
    const FlagKind kind = kind_of(name);
    if (kind == FlagKind::setting) {
      const Result<int> taken = apply_setting_flag(arena(), next - 1, next_is_spare());
      if (!taken) fail(taken.error());
      if (*taken == 0) throw Failure("'" + word + "' is no flag; see --help-all");
      next += *taken - 1;
    } else if (kind != FlagKind::without_value && name != word) {
      push_flag(own, name, word.substr(name.size() + (word[name.size()] == '=' ? 1 : 0)));
    } else if (kind == FlagKind::with_value && next != end) {
      push_flag(own, name, *next++);
    } else {
      own.push_back(word);
    }
  }
  // A flag that lacks its value stays last, so that CLI11 reports it.
  const bool lacks_value = !own.empty() && is_flag(own.back()) && kind_of(own.back()) == FlagKind::with_value;
  if (!found.empty() && !lacks_value) {
    own.emplace_back("--");
    own.insert(own.end(), found.begin(), found.end());
  }
  return {own, {next, end}};
}

}  // namespace gpushim::cli
