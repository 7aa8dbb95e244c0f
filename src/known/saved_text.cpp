#include "known/saved_text.h"

#include "known/launchers/table.h"

namespace gpushim {
namespace {

// A saved assignment is its version, with its vendor's tag, and then its fields, each ended by a colon, with
// numbers in hex. The warnings follow, as free text with tabs between.
constexpr string_view kVersion = "3";

// A saved assignment with its fields that are not plain values taken apart.
struct Flat {
  SavedAssignment saved;
  string_view launcher;
  bool had_list;
  string_view list_before;
  string_view memory_limits;  // ID=BYTES, with commas between
};

// The order of the fields, for reading and writing alike.
template <typename Visitor>
void for_each_field(Flat& flat, Visitor visit) {
  const auto all = [&](auto&... fields) { (visit(fields), ...); };
  SavedAssignment& r = flat.saved;
  all(r.visible, r.assigned, r.pci_order, flat.had_list, flat.list_before, r.before.pci_order);
  all(r.has_rank, flat.launcher, r.rank.variable, r.rank.number, r.rank.size, r.ranks_seen);
  all(r.assigned_by, r.parent_assigned_by, r.launcher_command, r.may_overlap, r.settings_digest);
  all(r.scope.host, r.scope.job, r.scope.step, r.id);
  all(r.lease.uuids, r.lease.share, r.lease.kind, r.lease.inode, r.lease.file_fd, r.lease.directory_fd);
  all(r.view, r.pool_size, r.exclusive_ranks, r.means_to_share, r.rank.before, r.presumed_gpus, r.nic_digest);
  all(r.launch_gpus, flat.memory_limits);
}

class FieldReader {
 public:
  explicit FieldReader(string_view text) : rest_(text) {}

  string_view text() {
    is_whole_ &= has_part(rest_, ":");
    return take_until(rest_, ':');
  }
  uint64_t number(uint64_t most) {
    const string_view digits = text();
    const auto value = digits.empty() ? 0 : parse_number(digits, 16);
    is_whole_ &= value && *value <= most;
    return is_whole_ ? value.value_or(0) : 0;
  }
  bool is_whole() const { return is_whole_; }
  string_view rest() const { return rest_; }

 private:
  string_view rest_;
  bool is_whole_ = true;
};

Span<Diagnostic> parse_warnings(Arena& arena, string_view text) {
  List<Diagnostic> warnings(arena);
  while (!text.empty()) {
    warnings.push({take_until(text, '\t'), take_until(text, '\t'), take_until(text, '\t'),
                   take_until(text, '\t') == "1"});
  }
  return warnings;
}

Span<MemoryLimit> parse_memory_limits(Arena& arena, string_view text) {
  List<MemoryLimit> limits(arena);
  while (!text.empty()) {
    const uint64_t id = parse_number(take_until(text, '=')).value_or(0);
    if (const uint64_t bytes = parse_number(take_until(text, ',')).value_or(0)) limits.push({id, bytes});
  }
  return limits;
}

string_view write_memory_limits(Arena& arena, Span<MemoryLimit> limits) {
  TextBuilder text(arena);
  for (const MemoryLimit& limit : limits) text.separate(",") << limit.id << '=' << limit.bytes;
  return text;
}

}  // namespace

std::optional<SavedAssignment> parse_saved(Arena& arena, string_view text) {
  FieldReader reader(text);
  string_view vendor_tag = reader.text();
  if (take_digits(vendor_tag) != kVersion) return {};
  Flat flat{};
  for_each_field(flat, [&]<typename Field>(Field& field) {
    if constexpr (std::is_same_v<Field, string_view>) {
      field = reader.text();
    } else {
      field = static_cast<Field>(reader.number(sizeof(Field) == 8 ? UINT64_MAX : INT32_MAX / 2));
    }
  });
  SavedAssignment& saved = flat.saved;
  saved.vendor_tag = vendor_tag;
  if (!reader.is_whole() || saved.assigned.empty() || !is_part_of(saved.assigned, saved.visible)) return {};
  saved.rank.launcher = &launcher_with_key(flat.launcher);
  if (flat.had_list) saved.before.text = flat.list_before;
  saved.memory_limits = parse_memory_limits(arena, flat.memory_limits);
  saved.warnings = parse_warnings(arena, reader.rest());
  return saved;
}

string_view write_saved(Arena& arena, const SavedAssignment& saved) {
  Flat flat{saved, saved.rank.launcher->key, saved.before.text.has_value(), saved.before.text.value_or(""),
            write_memory_limits(arena, saved.memory_limits)};
  TextBuilder text(arena);
  text << kVersion << saved.vendor_tag << ':';
  for_each_field(flat, [&]<typename Field>(const Field& field) {
    if constexpr (std::is_same_v<Field, string_view>) {
      text << field;
    } else if (field != Field{}) {
      text << Text<16>().hex(static_cast<uint64_t>(field), 1);
    }
    text << ':';
  });
  for (const Diagnostic& warning : saved.warnings) {
    text << warning.code << '\t' << warning.cause << '\t' << warning.remedy << '\t'
         << (warning.doctor_says_more ? "1" : "0") << '\t';
  }
  return text;
}

}  // namespace gpushim
