// The on-disk format of leases, version 1, as docs/formats.md describes it.
#pragma once

#include "base/gpu.h"
#include "model/claim.h"

namespace gpushim::lease {

// As it is in file names and in JSON.
string_view name_of(Kind kind);
constexpr bool has_keeper(Kind kind) { return kind == Kind::hold || kind == Kind::reservation; }

// One lease's claim on one GPU. It is all in the file's name, so a full file system loses none of it.
struct Claim {
  Kind kind = Kind::job;
  uint64_t id = 0;
  uint32_t share = kWholeGpu;
  Uuid uuid;  // empty in a newer format that names no GPU: it then claims all

  bool operator==(const Claim& other) const {
    return id == other.id && kind == other.kind && share == other.share && uuid == other.uuid;
  }
  bool covers(const Uuid& gpu) const { return uuid.empty() || uuid == gpu; }
};

// The upper bits of a hold's id are its tag, which a sublease shares with the holds that it is taken from.
constexpr int kUntaggedBits = 24;
constexpr uint64_t tag_of(uint64_t id) { return id >> kUntaggedBits; }
// With a tag of 0, only the lower bits are left.
constexpr uint64_t with_tag(uint64_t id, uint64_t tag) {
  return tag << kUntaggedBits | id % (1U << kUntaggedBits);
}

// The tag of the subleases that are taken from a job's own lease. It is not that lease's tag, because the
// lease may be a sublease itself.
inline uint64_t tag_within(uint64_t job_id) { return tag_of(hash_text(Text<16>().hex(job_id, 16))); }

using FileName = Text<127>;
constexpr string_view kPrefix = "gpushim.";
constexpr string_view kDraftPrefix = "gpushim.draft.";
constexpr string_view kLogPrefix = "gpushim.ranks.";
constexpr string_view kLinksPrefix = "gpushim.links.";
constexpr string_view kMpsPrefix = "gpushim.mps.";
// In such a directory: every client of the daemon has a shared lock on the first byte of this file.
constexpr const char* kMpsClientsFile = "clients";
constexpr string_view kLinePrefix = "gpushim.line.";
constexpr string_view kTicketPrefix = "gpushim.queue.1.";

FileName file_name(const Claim& claim);
std::optional<Claim> parse_file_name(string_view name);
// The original gpu_lock marks a board with a symlink of this name.
constexpr string_view kLegacyPrefix = "gpu_lock_";
inline FileName legacy_name(int index) { return FileName(kLegacyPrefix) << index; }

// A lease also holds a directory lock: a lock on a range of the directory itself, which outlives the deletion
// of its file. The range starts at (GPU's key, slot, 0) and is as long as the share.
constexpr int kShareBits = 22;
constexpr int kSlotBits = 16;
constexpr int kKeyBits = 25;
static_assert(kWholeGpu < 1U << kShareBits && kShareBits + kSlotBits + kKeyBits == 63);

int64_t key_of(const Uuid& uuid);
constexpr int64_t slot_of(uint64_t id) { return static_cast<int64_t>(id % (1U << kSlotBits)); }
inline int64_t lock_start(const Uuid& uuid, uint64_t id) {
  return (key_of(uuid) << kSlotBits | slot_of(id)) << kShareBits;
}

constexpr size_t kLongestDetails = 1024;
Text<kLongestDetails> write_details(const Details& details);
// The result points into `text`.
Details parse_details(string_view text);

}  // namespace gpushim::lease
