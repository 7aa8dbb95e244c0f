#include "lease/claims/lease.h"

#include <algorithm>
#include <cassert>

#include "lease/files/locked_file.h"

namespace gpushim::lease {

FileName Lease::name_for(const Uuid& gpu, Kind kind) const {
  return file_name({kind, claim_.id, claim_.share, gpu});
}

long Lease::lock_directory(int directory, const Claim& claim, Span<Uuid> gpus) {
  assert(claim.share > 0 && claim.share <= kWholeGpu);
  claim_ = claim;
  gpus_.clear();
  directory_ = sys::open(".", O_RDONLY | O_DIRECTORY, directory);
  if (!directory_) return directory_.get();
  for (const Uuid& gpu : gpus) {
    gpus_.push(gpu);
    if (const long error = set_lock(directory_.get(), F_RDLCK, lock_start(gpu, claim.id), claim.share))
      return error;
  }
  return 0;
}

long Lease::add_names(const FileName& existing) {
  for (const Uuid& gpu : gpus_) {
    const long error = add_name(directory_.get(), existing, directory_.get(), name_for(gpu, claim_.kind));
    if (error == -ENOENT) return -EAGAIN;  // swept in the moment before it was locked
    if (error != 0 && error != -EEXIST) return error;
  }
  return 0;
}

long Lease::create_file(const Details& details) {
  Draft draft(directory_.get(), write_details(details));
  if (draft.error() != 0) return draft.error();
  file_ = std::move(draft.file());
  return add_names(draft.name());
}

long Lease::publish(int directory, const Claim& claim, Span<Uuid> gpus, const Details& details) {
  if (const long error = lock_directory(directory, claim, gpus)) return error;
  for (const Uuid& gpu : gpus) {
    // Two leases in one slot would be counted as one.
    if (find_lock(directory_.get(), lock_start(gpu, claim.id), 1).l_type != F_UNLCK) return -EAGAIN;
  }
  owns_names_ = true;
  return create_file(details);
}

long Lease::join(int directory, const Claim& claim, Span<Uuid> gpus, const Details& details) {
  if (const long error = lock_directory(directory, claim, gpus)) return error;
  const FileName name = name_for(gpus[0], claim.kind);
  // Waiters wake when a writable descriptor closes. After sudo, only a read-only one is to be had.
  for (const int access : {O_RDWR, O_RDONLY}) {
    if (!file_) file_ = sys::open(name.c_str(), access | O_NOFOLLOW | O_NONBLOCK, directory);
  }
  was_alive_ = false;
  if (!file_) return create_file(details);
  struct stat status {};
  if (set_lock(file_.get(), F_RDLCK, 0, 1) != 0 || sys::stat(file_.get(), status) != 0 ||
      status.st_nlink == 0) {
    return -EAGAIN;  // it is being swept
  }
  // Asked only now that this lock is set too, so that there is no moment at which nobody holds it.
  was_alive_ = find_lock(file_.get()).l_type == F_RDLCK;
  add_names(name);
  return 0;
}

void Lease::withdraw() {
  if (std::exchange(owns_names_, false)) {
    for (const Uuid& gpu : gpus_) sys::unlink(directory_.get(), name_for(gpu, claim_.kind).c_str());
  }
  // Closing would not do: a fork in another thread shares the descriptors.
  for (sys::Fd* held : {&directory_, &file_}) {
    if (*held) set_lock(held->get(), F_UNLCK);
    *held = sys::Fd();
  }
}

void Lease::pin() const { lease::pin(file_.get()); }

Lease::Descriptors Lease::leave_to_process(bool across_exec) {
  struct stat status {};
  sys::stat(file_.get(), status);
  owns_names_ = false;
  if (!across_exec) return {file_.release(), directory_.release(), status.st_ino};
  return {sys::keep_across_exec(std::move(file_)), sys::keep_across_exec(std::move(directory_)),
          status.st_ino};
}

void Lease::leave_to_child() {
  owns_names_ = false;
  directory_ = sys::Fd();
  file_ = sys::Fd();
}

bool Lease::resume(const Descriptors& inherited) {
  struct stat file {};
  struct stat directory {};
  if (sys::stat(inherited.file, file) != 0 || sys::stat(inherited.directory, directory) != 0 ||
      file.st_ino != inherited.inode || !S_ISREG(file.st_mode) || !S_ISDIR(directory.st_mode)) {
    return false;
  }
  lease::pin(inherited.file);
  return true;
}

bool Lease::tend(const Details& details) {
  const auto exists = [&](const FileName& name) {
    struct stat own {};
    struct stat named {};
    return sys::stat_link(directory_.get(), name.c_str(), named) == 0 && sys::stat(file_.get(), own) == 0 &&
           named.st_ino == own.st_ino;
  };
  struct stat directory {};
  if (sys::stat(directory_.get(), directory) == 0 && directory.st_nlink == 0)
    return false;  // it has been removed
  size_t left = 0;
  bool name_lost = false;
  for (const Uuid& gpu : gpus_) {
    // In this order, a rename between the two looks is seen as a release and not as a loss.
    const bool named = exists(name_for(gpu, claim_.kind));
    if (const FileName released = name_for(gpu, Kind::released); exists(released)) {
      set_lock(directory_.get(), F_UNLCK, lock_start(gpu, claim_.id), claim_.share);
      sys::unlink(directory_.get(), released.c_str());
      continue;
    }
    name_lost |= !named;
    gpus_[left++] = gpu;
  }
  gpus_.resize(left);
  if (name_lost) {
    for (const Uuid& gpu : gpus_) sys::unlink(directory_.get(), name_for(gpu, claim_.kind).c_str());
    create_file(details);
  }
  return left > 0;
}

}  // namespace gpushim::lease
