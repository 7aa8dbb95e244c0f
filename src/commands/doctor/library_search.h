// Finds libraries in the order in which glibc's loader does.
#pragma once

#include <map>

#include "commands/doctor/elf_file.h"
#include "model/environment.h"

namespace gpushim::cli {

struct Dependencies {
  std::vector<ElfFile> files;  // the program first, then breadth first
  std::vector<std::string> missing;
};

class LibrarySearch {
 public:
  explicit LibrarySearch(const Environment& environment);

  std::optional<ElfFile> find_for_this_machine(const std::string& name) const;
  // `privileged`: the loader will ignore LD_LIBRARY_PATH.
  Dependencies load(const ElfFile& program, bool privileged) const;

 private:
  using Directories = std::vector<std::string>;
  std::optional<ElfFile> find(const std::string& name, const Architecture& architecture,
                              Directories directories) const;

  std::string library_path_;
  std::multimap<std::string, std::string> cache_;
};

}  // namespace gpushim::cli
