// What `explain` and `doctor` have to say. The codes are stable, and listed in docs/troubleshooting.md.
#pragma once

#include <string>
#include <vector>

#include "commands/common/output.h"
#include "commands/common/self.h"

namespace gpushim::cli {

enum class Severity { problem, warning, note };

struct Finding {
  Severity severity;
  std::string code;
  std::string saw;
  std::string why;
  std::string fix;
};

class Findings {
 public:
  // Of each code, the first is kept.
  void add(Finding finding);
  // The lines that the library would print.
  void add_from(const Binding& preview, std::initializer_list<string_view> except = {});
  void add_from(const Pool& pool);
  // Nothing for an empty diagnostic.
  void add_warning(const Diagnostic& warning);
  bool has(string_view code) const;
  bool has_problem() const;
  bool empty() const { return findings_.empty(); }

  // Worst first.
  std::string to_text() const;
  Json to_json() const;

 private:
  std::vector<Finding> findings_;
};

}  // namespace gpushim::cli
