// gpushim's own set-up: LD_PRELOAD and the lease directory.
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "base/sys.h"
#include "commands/common/system_files.h"
#include "commands/doctor/examination.h"
#include "commands/doctor/library_search.h"
#include "lease/files/locked_file.h"

namespace gpushim::cli {
namespace {

namespace fs = std::filesystem;

void check_preload(const Environment& environment, Findings& findings) {
  const string_view all = environment.find("LD_PRELOAD").value_or("");
  for (string_view rest = all; !rest.empty();) {
    const std::string entry(head(rest, rest.find_first_of(" :")));
    rest = skip(rest, entry.size() + 1);
    if (entry.empty() || has_part(entry, "$")) continue;  // the loader expands $LIB and its kin
    const bool is_path = has_part(entry, "/");
    if (is_path ? access(entry.c_str(), R_OK) != 0
                : !LibrarySearch(environment).find_for_this_machine(entry)) {
      findings.add(
          {Severity::problem, "preload-missing",
           fmt::format("LD_PRELOAD names '{}', which the loader cannot find", entry),
           "The loader complains and runs the program without it. Note that it splits LD_PRELOAD at spaces.",
           has_part(all, "gpushim") ? "unset LD_PRELOAD; gpushim exec -- PROGRAM" : "unset LD_PRELOAD"});
    } else if (is_path && entry[0] != '/') {
      findings.add({Severity::warning, "preload-relative",
                    fmt::format("LD_PRELOAD names '{}' by a relative path", entry),
                    "A process that starts in another directory, as remote ranks may, runs without it.",
                    "export LD_PRELOAD=" + shell_quote(fs::absolute(entry).lexically_normal().string())});
    }
  }
}

// Tries what every lease relies on, with a file that claims nothing.
bool locks_follow_links(const std::string& directory) {
  const sys::Fd home = sys::open(directory.c_str(), O_RDONLY | O_DIRECTORY);
  const lease::Draft draft(home.get(), "");
  const lease::FileName link = lease::FileName(draft.name()) << ".link";
  if (draft.error() != 0 || lease::add_name(home.get(), draft.name(), home.get(), link) != 0) return true;
  const bool is_seen = lease::ProbedFile(home.get(), link.c_str()).alive();
  sys::unlink(home.get(), link.c_str());
  return is_seen;
}

// It is the only kernel that has this file.
bool is_under_gvisor() { return access("/proc/sentry-meminfo", F_OK) == 0; }

void check_lease_directory(const Facts& facts, Findings& findings) {
  const std::string directory(facts.settings.lock_dir());
  if (directory[0] != '/') return;  // reported as a bad setting
  const string_view default_directory = "export GPUSHIM_LOCK_DIR=/dev/shm";
  const long error = sys::access((directory + "/.").c_str(), R_OK | W_OK | X_OK);
  if (error != 0) {
    findings.add({facts.settings.policy() == Policy::lock ? Severity::problem : Severity::warning,
                  "cannot-store-leases",
                  fmt::format("cannot keep leases in '{}': {}", directory, describe_error(error).view()),
                  "--lock fails, and processes without a rank all take the first GPU.",
                  "sudo install -d -m 1777 " + shell_quote(directory)});
    return;
  }
  std::error_code ignored;
  const Mount mount =
      mount_of(read_whole_file("/proc/self/mountinfo"), fs::weakly_canonical(directory, ignored));
  if (has_word("nfs nfs4 cifs smb3 lustre gpfs beegfs ceph 9p afs panfs wekafs fuse.sshfs fuse.glusterfs",
               mount.type)) {
    findings.add(
        {Severity::warning, "leases-on-network",
         fmt::format("the lease directory '{}' is on a network file system ({})", directory, mount.type),
         "Locks there are slow, can outlast a reboot, and wake no waiter.", std::string(default_directory)});
  }
  if (!locks_follow_links(directory)) {
    findings.add({Severity::problem, "leases-invisible",
                  fmt::format("locks in the lease directory '{}' do not follow hard links", directory),
                  "Live leases look deleted there, as on gVisor's root file system, so holds are not found.",
                  std::string(default_directory)});
  }
  if (is_under_gvisor()) {
    findings.add(
        {Severity::warning, "leases-in-sandbox", "this is gVisor, whose locks never reach the host",
         "Leases here and outside do not see each other, and none can be taken in a directory of the host's.",
         "export GPUSHIM_LOCK_DIR=$(mktemp -dp /dev/shm)   # and give the sandbox GPUs of its own"});
  }
  // Docker, podman and Kubernetes all call the /dev/shm that they make "shm".
  const bool is_in_image = mount.point == "/" && (mount.root != "/" || has_part(mount.type, "overlay"));
  if (is_in_container(facts.context.environment) && (mount.source == "shm" || is_in_image)) {
    findings.add({Severity::warning, "leases-private",
                  fmt::format("the lease directory '{}' is private to this container", directory),
                  "Its leases and those of the host and other containers cannot see each other.",
                  "gpushim container podman IMAGE   # prints a command that mounts the host's"});
  }
}

}  // namespace

bool library_is_loaded() { return has_part(read_whole_file("/proc/self/maps"), "/libgpushim.so"); }

bool is_in_container(const Environment& environment, string_view root) {
  const auto exists = [&](string_view path) { return access(arena().concat(root, path).data(), F_OK) == 0; };
  return exists("/.dockerenv") || exists("/run/.containerenv") || environment.find("container") ||
         environment.find("KUBERNETES_SERVICE_HOST") || environment.find("APPTAINER_CONTAINER");
}

void check_setup(const Examination& examination, Findings& findings) {
  check_preload(examination.environment(), findings);
  check_lease_directory(examination.preview.facts, findings);
}

}  // namespace gpushim::cli
