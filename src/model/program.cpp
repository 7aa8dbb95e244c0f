#include "model/program.h"

namespace gpushim {
namespace {

// Finds the script or module among an interpreter's arguments. Code on the command line has no name.
Program run_by_interpreter(Span<const char*> words) {
  for (size_t i = 1; i < words.size(); ++i) {
    const string_view word = words[i];
    if (word == "-c" || word == "-e") break;
    if (!has_prefix(word, "-")) return {words, base_name(word), words.subspan(i + 1)};
    if (word.size() > 2 && has_prefix(word, "-m")) return {words, skip(word, 2), words.subspan(i + 1)};
    if (word == "-W" || word == "-X") ++i;
  }
  return {words};
}

}  // namespace

Program Program::parse(const char* const* words) {
  size_t count = 0;
  while (words != nullptr && words[count] != nullptr) ++count;
  if (count == 0) return {};
  Program program{{words, count}, base_name(words[0]), {words + 1, count - 1}};
  if (has_prefix(program.name, "python") || has_prefix(program.name, "perl"))
    program = run_by_interpreter(program.words);
  return program;
}

bool Program::has_argument(string_view choices) const {
  return std::any_of(arguments.begin(), arguments.end(),
                     [&](const char* argument) { return has_word(choices, argument); });
}

}  // namespace gpushim
