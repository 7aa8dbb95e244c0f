// gpushim doctor PROGRAM
#include <fmt/format.h>
#include <glob.h>
#include <unistd.h>

#include <filesystem>

#include "base/sys.h"
#include "commands/doctor/examination.h"
#include "commands/doctor/library_search.h"
#include "exec/target.h"

namespace gpushim::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kMostInterpreters = 8;

// The program that `env -S NAME=value python -u` would start.
std::string program_run_by_env(string_view words) {
  while (!words.empty()) {
    const string_view word = take_until(words, ' ');
    if (!word.empty() && word[0] != '-' && !has_part(word, "=")) return std::string(word);
  }
  return "env";
}

// Follows PATH and #! lines. Returns nothing, with a finding, if that ends in no ELF file.
std::optional<ElfFile> find_executable(std::string name, ProgramReport& report, Findings& findings) {
  const auto fail = [&](const char* code, const std::string& saw, const std::string& fix) {
    findings.add({Severity::problem, code, saw, "It cannot be started, with or without gpushim.", fix});
    return std::nullopt;
  };
  report.path = name;
  for (int depth = 0; depth < kMostInterpreters; ++depth) {
    const std::string path(find_program(name));
    std::error_code ignored;
    if (!fs::exists(path, ignored)) {
      if (has_suffix(name, "\r"))
        return fail("program-not-found", "the #! line ends in a carriage return",
                    "sed -i 's/\\r$//' " + shell_quote(report.path));
      return fail("program-not-found",
                  fmt::format("{}'{}' was not found", depth > 0 ? "the interpreter " : "", name),
                  "command -v " + shell_quote(name));
    }
    if (depth == 0) report.path = path;
    char buffer[256];
    const string_view start = fs::is_regular_file(path, ignored) ? sys::read_file(path.c_str(), buffer) : "";
    const Shebang script = parse_shebang(start);
    if (!script.interpreter.empty()) {
      const bool uses_env = base_name(script.interpreter) == "env";
      name = uses_env ? program_run_by_env(script.argument) : std::string(script.interpreter);
      if (uses_env && has_suffix(head(start, start.find('\n')), name + '\r')) name += '\r';
      continue;
    }
    auto file = ElfFile::read(path);
    if (file ? file->truncated : has_prefix(start, "\177ELF"))
      return fail("program-damaged", fmt::format("'{}' is a truncated or damaged ELF file", path),
                  "copy or build it again");
    if (access(path.c_str(), R_OK) != 0)
      return fail("program-unreadable", fmt::format("'{}' cannot be read", path),
                  "ls -l " + shell_quote(path));
    if (!file || !file->is_program)
      return fail("not-a-program",
                  fmt::format("'{}' is neither a Linux program nor a script with a #! line", path),
                  "file " + shell_quote(path));
    return file;
  }
  return fail("not-a-program", "its #! lines go round in a circle", "head -1 " + shell_quote(report.path));
}

// From "libcudart.so.12.9.79", or as much of it as there is.
std::string version_of_runtime(const std::string& path) {
  std::error_code ignored;
  const std::string name =
      fs::exists(path, ignored) ? fs::canonical(path, ignored).filename().string() : path;
  string_view numbers = skip(name, name.find(".so.") + 4);
  const std::string major_part(take_until(numbers, '.'));
  const string_view minor_part = take_until(numbers, '.');
  // Every CUDA 11 runtime is called 11.0, with only the full name to tell them apart.
  return !parse_int(major_part)
             ? ""
             : major_part + '.' +
                   (minor_part.empty() || (major_part == "11" && numbers.empty()) ? "x"
                                                                                  : std::string(minor_part));
}

// pip's PyTorch and its kin bring their runtime as a package of the interpreter's environment.
std::string runtime_among_packages(const std::string& interpreter) {
  if (!has_prefix(base_name(interpreter), "python")) return "";
  std::string prefix;
  for (const char c : fs::absolute(interpreter).parent_path().parent_path().string())
    (prefix += has_part("*?[\\", {&c, 1}) ? "\\" : "") += c;
  glob_t found{};
  glob((prefix + "/lib/python3*/*-packages/nvidia/*/lib/libcudart.so.*").c_str(), 0, nullptr, &found);
  std::string path = found.gl_pathc > 0 ? found.gl_pathv[0] : "";
  globfree(&found);
  return path;
}

void find_route_to_cuda(const Dependencies& dependencies, ProgramReport& report) {
  const auto set = [&](const char* route, const std::string& through, const std::string& version = "") {
    std::tie(report.cuda, report.through, report.runtime_version) = std::tie(route, through, version);
  };
  std::string links_driver;
  for (const ElfFile& file : dependencies.files) {
    if (has_prefix(file.soname, "libcudart.so"))
      return set("shared-runtime", file.path, version_of_runtime(file.path));
    for (const std::string& name : file.needed) {
      if (links_driver.empty() && has_prefix(name, "libcuda.so")) links_driver = file.path;
    }
  }
  for (const std::string& name : dependencies.missing) {
    if (has_prefix(name, "libcudart.so")) return set("shared-runtime", name, version_of_runtime(name));
  }
  std::string names_driver;
  for (const ElfFile& file : dependencies.files) {
    if (has_prefix(file.soname, "libcuda.so")) continue;
    const CudaTraces traces = file.find_cuda_traces();
    if (traces.has_runtime) return set("static-runtime", file.path, traces.runtime_version);
    if (traces.names_driver && names_driver.empty()) names_driver = file.path;
  }
  const std::string packaged = runtime_among_packages(report.executable);
  const string_view program = base_name(report.executable);
  const bool is_interpreter =
      has_prefix(program, "python") || has_word("julia java R node perl ruby octave", program);
  if (!links_driver.empty()) return set("driver-api", links_driver);
  if (!packaged.empty()) return set("run-time", packaged, version_of_runtime(packaged));
  set(!names_driver.empty() || is_interpreter ? "run-time" : "none", names_driver);
}

std::optional<Finding> why_preload_fails(const ElfFile& file, bool privileged, bool has_set_id,
                                         const std::string& exec_command) {
  const auto finding = [&](const char* code, const std::string& what, const char* why) {
    return Finding{Severity::problem, code, fmt::format("'{}' {}", file.path, what), why, exec_command};
  };
  if (file.architecture != Architecture::own()) {
    return finding("program-foreign",
                   fmt::format("is for {}, and this gpushim is for {}", file.architecture.name(),
                               Architecture::own().name()),
                   "Its loader cannot use this library. 'exec' binds it through the environment.");
  }
  if (file.loader.empty() && !file.needed.empty()) {
    return Finding{Severity::problem, "not-a-program", fmt::format("'{}' is a library", file.path),
                   "The preload enters the program that loads it.", "gpushim doctor PROGRAM"};
  }
  if (file.loader.empty())
    return finding("program-static", "is linked statically", "No loader runs, so LD_PRELOAD is ignored.");
  if (has_part(file.loader, "ld-musl")) {
    return finding(
        "program-musl", "uses the musl C library",
        "The preload narrows a rank's CUDA_VISIBLE_DEVICES as it starts, and no more: it leases at "
        "cuInit, and NVIDIA's driver is built for glibc.");
  }
  if (privileged) {
    return finding(has_set_id ? "program-setuid" : "program-capabilities",
                   has_set_id ? "is setuid or setgid" : "has file capabilities",
                   "The loader ignores LD_PRELOAD in a program that gains privileges.");
  }
  return {};
}

void check_runtime_version(const ProgramReport& report, const Examination& e, Findings& findings) {
  string_view version = report.runtime_version;
  const int major_part = parse_int(take_until(version, '.')).value_or(0);
  const int driver = e.driver ? e.driver->cuda_version : 0;
  // Within a major release, an older driver will do.
  if (driver == 0 || major_part <= driver / 1000) return;
  findings.add({Severity::problem, "driver-too-old",
                fmt::format("the program's CUDA runtime is {}, but the driver supports only {}",
                            report.runtime_version, describe_cuda_version(driver)),
                "It fails with 'CUDA driver version is insufficient for CUDA runtime version', and PyTorch "
                "sees no GPU.",
                fmt::format("sudo apt install cuda-drivers   # or use a build of the program for CUDA {}",
                            driver / 1000)});
}

}  // namespace

ProgramReport check_program(const std::string& name, const Examination& examination, Findings& findings) {
  ProgramReport report;
  const auto file = find_executable(name, report, findings);
  if (!file) return report;
  report.executable = file->path;
  struct stat status {};
  const bool privileged =
      stat(file->path.c_str(), &status) == 0 && gains_privileges(file->path.c_str(), status);
  const auto obstacle = why_preload_fails(*file, privileged, (status.st_mode & (S_ISUID | S_ISGID)) != 0,
                                          "gpushim exec -- " + shell_quote(name));
  report.preload_works = !obstacle;
  if (obstacle) findings.add(*obstacle);

  const Dependencies dependencies = LibrarySearch(examination.environment()).load(*file, privileged);
  find_route_to_cuda(dependencies, report);
  check_runtime_version(report, examination, findings);
  // Other loaders search elsewhere.
  if (!dependencies.missing.empty() && file->architecture == Architecture::own() &&
      !has_part(file->loader, "ld-musl")) {
    findings.add({Severity::problem, "library-missing",
                  fmt::format("the loader will not find {}", fmt::join(dependencies.missing, ", ")),
                  "The program stops with 'error while loading shared libraries'.",
                  "export LD_LIBRARY_PATH=DIRECTORY:$LD_LIBRARY_PATH"});
  }
  return report;
}

}  // namespace gpushim::cli
