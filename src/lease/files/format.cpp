#include "lease/files/format.h"

namespace gpushim::lease {
namespace {

constexpr uint64_t kVersion = 1;

}  // namespace

string_view name_of(Kind kind) {
  switch (kind) {
    case Kind::job: return "job";
    case Kind::sublease: return "part";
    case Kind::usage: return "rank";
    case Kind::hold: return "hold";
    case Kind::reservation: return "reservation";
    case Kind::released: return "released";
    case Kind::newer: return "newer-format";
    case Kind::nameless: return "deleted";
    case Kind::blanket: return "foreign-lock";
    case Kind::legacy: return "gpu_lock";
  }
  return {};
}

FileName file_name(const Claim& claim) {
  FileName name(kPrefix);
  (name << kVersion << '.' << name_of(claim.kind) << '.').hex(claim.id, 16);
  return name << '.' << claim.share << '.' << claim.uuid;
}

std::optional<Claim> parse_file_name(string_view name) {
  if (!has_prefix(name, kPrefix)) return {};
  string_view fields = skip(name, kPrefix.size());
  const uint64_t version = parse_number(take_until(fields, '.')).value_or(0);
  if (version > kVersion) {
    const string_view last = skip(name, name.rfind('.') + 1);
    return Claim{Kind::newer, hash_text(name), kWholeGpu, Uuid(is_uuid(last) ? last : "")};
  }
  const string_view kind_name = take_until(fields, '.');
  const auto id = parse_number(take_until(fields, '.'), 16);
  const uint64_t share = parse_number(take_until(fields, '.')).value_or(0);
  if (version != kVersion || !id || share == 0 || share > kWholeGpu || !is_uuid(fields)) return {};
  for (const Kind kind :
       {Kind::job, Kind::sublease, Kind::usage, Kind::hold, Kind::reservation, Kind::released}) {
    if (kind_name == name_of(kind)) return Claim{kind, *id, static_cast<uint32_t>(share), Uuid(fields)};
  }
  return {};
}

int64_t key_of(const Uuid& uuid) { return static_cast<int64_t>(hash_text(uuid) % (1U << kKeyBits)); }

Text<kLongestDetails> write_details(const Details& details) {
  Text<kLongestDetails> text;
  text << "pid=" << details.pid << "\npid_namespace=" << details.pid_namespace << "\nuntil=" << details.until;
  text << "\ngpus=" << details.gpus << "\nshare=" << details.share
       << "\nkeeps_numbering=" << (details.keeps_numbering ? 1 : 0);
  for (const auto& [key, value] : {std::pair("min_free", details.min_free),
                                   {"memory", details.memory},
                                   {"hold", details.hold_tag},
                                   {"time", details.seconds_allowed},
                                   {"started", details.started},
                                   {"words", details.words},
                                   {"group", details.process_group},
                                   {"first", details.goes_first},
                                   {"backfilled", details.is_backfilled}}) {
    if (value != 0) text << '\n' << key << '=' << value;
  }
  if (details.outer_uid >= 0) text << "\nuid=" << details.outer_uid;
  for (auto [key, value] : {std::pair("user", details.user),
                            {"name", details.name},
                            {"allocation", details.allocation},
                            {"job", details.job}}) {
    if (!value.empty()) text << '\n' << key << '=' << head(take_until(value, '\n'), 64);
  }
  text << "\ncommand=" << details.command;
  return text;
}

Details parse_details(string_view text) {
  Details details;
  while (!text.empty()) {
    const string_view key = take_until(text, '=');
    if (key == "command") {  // the rest of the file, newlines and all
      details.command = text;
      break;
    }
    const string_view value = take_until(text, '\n');
    if (key == "pid") details.pid = parse_int(value).value_or(0);
    if (key == "pid_namespace") details.pid_namespace = parse_number(value).value_or(0);
    if (key == "until") details.until = static_cast<int64_t>(parse_number(value).value_or(0) % INT64_MAX);
    if (key == "gpus") details.gpus = parse_int(value).value_or(0);
    if (key == "share") details.share = parse_int(value).value_or(0);
    if (key == "min_free") details.min_free = parse_number(value).value_or(0);
    if (key == "memory") details.memory = parse_number(value).value_or(0);
    if (key == "hold") details.hold_tag = parse_number(value).value_or(0);
    if (key == "time") details.seconds_allowed = parse_number(value).value_or(0) % INT32_MAX;
    if (key == "started") details.started = parse_number(value).value_or(0);
    if (key == "words") details.words = parse_int(value).value_or(0);
    if (key == "group") details.process_group = parse_int(value).value_or(0);
    if (key == "first") details.goes_first = value == "1";
    if (key == "backfilled") details.is_backfilled = value == "1";
    if (key == "job") details.job = value;
    if (key == "notebook") details.notebook = value;
    if (key == "uid") details.outer_uid = parse_int(value).value_or(-1);
    if (key == "keeps_numbering") details.keeps_numbering = value == "1";
    if (key == "user") details.user = value;
    if (key == "name") details.name = value;
    if (key == "allocation") details.allocation = value;
  }
  return details;
}

}  // namespace gpushim::lease
