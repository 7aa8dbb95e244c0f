#include "exec/target.h"

#include <elf.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdlib>

#include "base/sys.h"

namespace gpushim::cli {
namespace {

constexpr int kMostInterpreters = 4;  // the kernel's limit
#if defined(__x86_64__)
constexpr int kOwnMachine = EM_X86_64;
#else
constexpr int kOwnMachine = EM_AARCH64;
#endif

// Reads as many as there are, up to the size of `items`.
template <typename Item, size_t Count>
std::span<Item> read_at(int file, uint64_t offset, Item (&items)[Count], size_t most = Count) {
  const long length = sys::call(SYS_pread64, file, items, std::min(most, Count) * sizeof(Item), offset);
  return {items, length > 0 ? static_cast<size_t>(length) / sizeof(Item) : 0};
}

string_view read_text(int file, uint64_t offset, char (&buffer)[256]) {
  string_view text(buffer, read_at(file, offset, buffer).size());
  return take_until(text, '\0');
}

Target inspect_elf(int file) {
  Elf64_Ehdr header[1];
  if (read_at(file, 0, header).empty() || !has_prefix({reinterpret_cast<char*>(header), SELFMAG}, ELFMAG))
    return {};
  if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != kOwnMachine) return {false, true};
  Target target{false};
  Elf64_Phdr buffer[32];
  const auto segments = read_at(file, header->e_phoff, buffer, header->e_phnum);
  for (const Elf64_Phdr& segment : segments) {
    char loader[256];
    if (segment.p_type == PT_INTERP) {
      target.rejects_preload = has_part(read_text(file, segment.p_offset, loader), "ld-musl");
      target.preloadable = !target.rejects_preload;
    }
  }
  return target;
}

}  // namespace

Path find_program(string_view name) {
  if (name.empty() || has_part(name, "/")) return Path(name);
  const char* variable = std::getenv("PATH");
  string_view directories = variable != nullptr ? variable : "/bin:/usr/bin";
  Path forbidden;
  for (bool more = true; more;) {
    more = has_part(directories, ":");
    const string_view directory = take_until(directories, ':');
    Path path(directory.empty() ? "." : directory);
    struct stat status {};
    if (stat((path << '/' << name).c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if (access(path.c_str(), X_OK) == 0) return path;
    if (forbidden.empty()) forbidden = path;
  }
  return forbidden;
}

Shebang parse_shebang(string_view content) {
  if (!has_prefix(content, "#!")) return {};
  string_view line = skip(take_until(content, '\n'), 2);
  line = skip(line, line.find_first_not_of(" \t"));
  const string_view interpreter = head(line, line.find_first_of(" \t"));
  return {interpreter, trim(skip(line, interpreter.size()))};
}

bool gains_privileges(const char* path, const struct stat& status) {
  const bool gains = ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
                     ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) ||
                     (getuid() != 0 && getxattr(path, "security.capability", nullptr, 0) > 0);
  struct statvfs mount {};
  return gains && (statvfs(path, &mount) != 0 || (mount.f_flag & ST_NOSUID) == 0);
}

Target inspect_target(const Path& path) {
  if (base_name(path) == "gpushim") return {};  // static, but it becomes a program that is not
  Path current = path;
  for (int depth = 0; depth <= kMostInterpreters; ++depth) {
    struct stat status {};
    if (stat(current.c_str(), &status) != 0) return {.error = errno};
    if (!S_ISREG(status.st_mode)) return {.error = EACCES};
    const sys::Fd file = sys::open(current.c_str());
    char start[256];
    const Shebang script = parse_shebang(read_text(file.get(), 0, start));
    if (script.interpreter.empty())
      return gains_privileges(current.c_str(), status) ? Target{false} : inspect_elf(file.get());
    current = Path(script.interpreter);
  }
  return {};
}

}  // namespace gpushim::cli
