// A process's command line, and whether it is a launcher's.
#pragma once

#include "base/arena.h"

namespace gpushim {

struct Program {
  Span<const char*> words = {};  // the whole command line
  // The command, or the script or module that Python or Perl runs, without its directory.
  string_view name = {};
  Span<const char*> arguments = {};  // the words after that name
  bool is_launcher = false;

  // `words` is null-terminated, or null when the command line is unknown. It leaves `is_launcher` false:
  // identify_program() knows the launchers.
  static Program parse(const char* const* words);
  // Whether `name` is a script's or a module's.
  bool is_interpreted() const { return words.size() > arguments.size() + 1; }
  // Visits all that it may be called: `name`, and a script's interpreter. A command such as env or taskset
  // only starts the program that its arguments name, so it goes by each of those.
  template <typename Visit>
  void for_each_name(Visit visit) const {
    if (has_word("env nice nohup numactl setsid stdbuf taskset timeout", name)) {
      for (const char* word : words) visit(base_name(word));
      return;
    }
    visit(name);
    if (is_interpreted()) visit(base_name(words[0]));
  }
  // Whether one of the arguments is among `choices`, which are separated by spaces.
  bool has_argument(string_view choices) const;
};

}  // namespace gpushim
