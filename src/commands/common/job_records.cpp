#include "commands/jobs/records.h"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "bind/environ.h"
#include "commands/common/system_files.h"
#include "lease/files/locked_file.h"
#include "model/quantities.h"
#include "node/system/process.h"

namespace gpushim::cli {
namespace {

constexpr int kRecordFormat = 1;
constexpr string_view kRecordSuffix = ".json";
constexpr string_view kStateNames[] = {"waiting",   "running", "finished", "timed-out",
                                       "cancelled", "lost",    "unknown"};

std::filesystem::path find_jobs_directory() {
  const Environment environment = current_environment();
  const string_view state = environment["XDG_STATE_HOME"];
  if (has_prefix(state, "/")) return std::filesystem::path(state) / "gpushim/jobs";
  if (!has_prefix(environment["HOME"], "/"))
    throw Failure(
        "there is no place for the records of jobs; set HOME or XDG_STATE_HOME to an absolute path");
  return std::filesystem::path(environment["HOME"]) / ".local/state/gpushim/jobs";
}

const std::filesystem::path& jobs_directory() {
  static const std::filesystem::path directory = find_jobs_directory();
  return directory;
}

const std::string& boot_id() {
  static const std::string id(trim(read_whole_file("/proc/sys/kernel/random/boot_id")));
  return id;
}

// Later lines add to earlier ones. One that is still being written, or was cut short, is passed over.
Json merge_lines(string_view text) {
  Json fields = Json::object();
  while (has_part(text, "\n")) {
    const Json line = Json::parse(take_until(text, '\n'), nullptr, false);
    if (line.is_object()) fields.update(line);
  }
  return fields;
}

template <typename Value>
std::optional<Value> field_of(const Json& fields, const char* key) {
  return fields.contains(key) && !fields[key].is_null() ? std::optional(fields[key].get<Value>())
                                                        : std::nullopt;
}

// Some network file systems show a lock only on the machine that holds it. So a missing lock means a dead
// supervisor only on the job's own machine.
JobState state_of(const Json& fields, bool is_locked) {
  if (const auto end = field_of<std::string>(fields, "end")) {
    const int state = index_of(Span<string_view>(kStateNames), *end);
    return state >= 0 ? static_cast<JobState>(state) : JobState::finished;
  }
  if (is_locked) return fields.contains("started") ? JobState::running : JobState::waiting;
  const bool is_here = fields.at("boot") == boot_id() || fields.at("host") == sys::host_name().view();
  return is_here ? JobState::lost : JobState::unknown;
}

JobRecord parse_job(const std::string& id, const Json& fields, bool is_locked) {
  if (fields.at("format") != kRecordFormat) return {id};
  static const uint64_t own_namespace = pid_namespace();
  const bool is_near = fields.at("boot") == boot_id() && fields.at("pid_namespace") == own_namespace;
  return {.id = id,
          .state = state_of(fields, is_locked),
          .name = fields.at("name"),
          .command = fields.at("command"),
          .directory = fields.at("directory"),
          .host = fields.at("host"),
          .supervisor = is_near && is_locked ? fields.at("pid").get<int>() : 0,
          .gpus = field_of<Words>(fields, "gpus").value_or(Words()),
          .submitted = fields.at("submitted"),
          .started = field_of<double>(fields, "started"),
          .ended = field_of<double>(fields, "ended"),
          .time_limit = field_of<double>(fields, "time_limit"),
          .exit_status = field_of<int>(fields, "exit_status"),
          .output_error = field_of<std::string>(fields, "output_error").value_or("")};
}

[[noreturn]] void cannot_keep_record(long error) {
  throw Failure(fmt::format(
      "cannot keep the job's record in '{}': {}; make room there, or set XDG_STATE_HOME to a local directory",
      printable(jobs_directory().string()), describe_error(error).view()));
}

// Each directory that is missing is made private.
void make_jobs_directory() {
  std::filesystem::path part;
  for (const std::filesystem::path& name : jobs_directory()) mkdir((part /= name).c_str(), 0700);
}

}  // namespace

string_view name_of(JobState state) { return kStateNames[static_cast<int>(state)]; }
double time_now() {
  const int64_t microseconds = sys::now(CLOCK_REALTIME) / 1000;
  return static_cast<double>(microseconds) / 1e6;
}
std::string record_path(const std::string& id) {
  return jobs_directory() / (id + std::string(kRecordSuffix));
}
std::string output_path(const std::string& id) { return jobs_directory() / (id + ".log"); }

std::optional<JobRecord> read_job(const std::string& id) {
  const sys::Fd file = sys::open(record_path(id).c_str(), O_RDONLY | O_NONBLOCK);
  if (!file) return file.get() == -ENOENT ? std::nullopt : std::optional(JobRecord{id});
  // The lock comes first, or a job that ended in between would look lost.
  const bool is_locked = lease::find_lock(file.get()).l_type != F_UNLCK;
  struct stat status {};
  sys::stat(file.get(), status);
  if (status.st_size == 0) return {};  // it has yet to be accepted
  std::string text(status.st_size, '\0');
  text.resize(std::max<ssize_t>(read(file.get(), text.data(), text.size()), 0));
  try {
    return parse_job(id, merge_lines(text), is_locked);
  } catch (const Json::exception&) {
    return JobRecord{id};
  }
}

std::vector<JobRecord> read_jobs() {
  std::vector<JobRecord> jobs;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(jobs_directory(), error)) {
    if (entry.path().extension() != kRecordSuffix) continue;
    if (std::optional<JobRecord> job = read_job(entry.path().stem())) jobs.push_back(std::move(*job));
  }
  if (error && error != std::errc::no_such_file_or_directory)
    throw Failure(fmt::format("cannot read the records of jobs in '{}': {}",
                              printable(jobs_directory().string()), error.message()));
  std::ranges::sort(jobs, {}, &JobRecord::submitted);
  return jobs;
}

bool names_job(string_view word, string_view id, string_view name) {
  if (word.ends_with('*')) return !name.empty() && has_prefix(name, head(word, word.size() - 1));
  return !word.empty() && (equals_ignoring_case(word, id) || word == name);
}

JobRecord await_job(const std::string& id) {
  for (int64_t pause = sys::kMillisecond;; pause = std::min(2 * pause, 100 * sys::kMillisecond)) {
    const std::optional<JobRecord> job = read_job(id);
    if (!job) throw Failure(fmt::format("the record of job {} has been removed", id));
    if (job->is_over()) return *job;
    sys::sleep(pause);
  }
}

RecordWriter::RecordWriter(const Words& command, string_view name, int64_t time_limit) {
  make_jobs_directory();
  // O_EXCL keeps ids apart between machines too.
  do {
    id_ = fmt::format("{:08x}", sys::random_id() & 0xffffffff);
    record_ = sys::open(record_path(id_).c_str(), O_RDWR | O_CREAT | O_EXCL, AT_FDCWD, 0600);
  } while (record_.get() == -EEXIST);
  if (!record_) cannot_keep_record(record_.get());
  output_ = sys::open(output_path(id_).c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, AT_FDCWD, 0600);

  // The later lines get their room now, while a full disk can still be reported to the user.
  constexpr size_t kRoomForLaterLines = 2048;
  std::error_code ignored;
  const Json fields = {
      {"format", kRecordFormat},
      {"name", name},
      {"command", command},
      {"directory", std::filesystem::current_path(ignored).string()},
      {"host", sys::host_name().view()},
      {"boot", boot_id()},
      {"pid", getpid()},
      {"pid_namespace", pid_namespace()},
      {"submitted", time_now()},
      {"time_limit", time_limit == kForever ? Json() : Json(static_cast<double>(time_limit) / sys::kSecond)}};
  long error = output_ ? lease::set_lock(record_.get(), F_WRLCK) : output_.get();
  if (error == 0) error = add_line(fields, kRoomForLaterLines);
  if (error == 0) return;
  remove();
  cannot_keep_record(error);
}

long RecordWriter::add_line(const Json& fields, size_t room_after) {
  const std::string line = fields.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  const std::string text = line + std::string(room_after, ' ');
  const long written = sys::call(SYS_pwrite64, record_.get(), text.data(), text.size(), length_);
  if (written != static_cast<long>(text.size())) return written < 0 ? written : -ENOSPC;
  length_ += line.size();
  // A network file system reports a full disk only now, and shows other machines nothing before.
  return sys::call(SYS_fdatasync, record_.get());
}

void RecordWriter::add_start(const std::vector<std::string>& gpus) {
  add_line({{"started", time_now()}, {"gpus", gpus}});
}

void RecordWriter::add_end(JobState state, int exit_status) {
  add_line({{"ended", time_now()}, {"end", name_of(state)}, {"exit_status", exit_status}});
}

void RecordWriter::add_output_error(string_view error) { add_line({{"output_error", error}}); }

void RecordWriter::remove() const {
  unlink(output_path(id_).c_str());
  unlink(record_path(id_).c_str());
}

}  // namespace gpushim::cli
