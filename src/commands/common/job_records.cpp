#include "commands/common/job_records.h"

#include <fmt/format.h>
#include <unistd.h>

#include <map>
#include <nlohmann/json.hpp>

#include "bind/environ.h"
#include "commands/common/system_files.h"
#include "lease/files/locked_file.h"
#include "model/quantities.h"
#include "node/system/process.h"

namespace gpushim::cli {
namespace {

constexpr int kRecordFormat = 1;
constexpr string_view kStateNames[] = {"waiting",   "running", "finished", "timed-out",
                                       "cancelled", "skipped", "lost",     "unknown"};

std::filesystem::path find_jobs_directory() {
  const Environment environment = current_environment();
  const string_view state = environment["XDG_STATE_HOME"];
  if (has_prefix(state, "/")) return std::filesystem::path(state) / "gpushim/jobs";
  if (!has_prefix(environment["HOME"], "/"))
    throw Failure(
        "there is no place for the records of jobs; set HOME or XDG_STATE_HOME to an absolute path");
  return std::filesystem::path(environment["HOME"]) / ".local/state/gpushim/jobs";
}

const std::string& boot_id() {
  static const std::string id(trim(read_whole_file("/proc/sys/kernel/random/boot_id")));
  return id;
}

// Later lines add to earlier ones. One that is still being written, or was cut short, is passed over.
Json merge_lines(string_view text) {
  // Copying a value recurses as deep as it is nested.
  const auto limit_depth = [](int depth, Json::parse_event_t, Json&) {
    constexpr int kDeepest = 16;
    if (depth > kDeepest) throw std::range_error("nested too deeply");
    return true;
  };
  Json fields = Json::object();
  while (has_part(text, "\n")) {
    const Json line = Json::parse(take_until(text, '\n'), limit_depth, false);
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
          .first_submitted = field_of<double>(fields, "first_submitted").value_or(fields.at("submitted")),
          .started = field_of<double>(fields, "started"),
          .ended = field_of<double>(fields, "ended"),
          .time_limit = field_of<double>(fields, "time_limit"),
          .exit_status = field_of<int>(fields, "exit_status"),
          .end_reason = field_of<std::string>(fields, "end_reason").value_or(""),
          .output_error = field_of<std::string>(fields, "output_error").value_or(""),
          .after = field_of<Words>(fields, "after").value_or(Words()),
          .replaces = field_of<std::string>(fields, "replaces").value_or(""),
          .replaced_by = field_of<std::string>(fields, "replaced_by").value_or("")};
}

std::string content_of(int file) {
  struct stat status {};
  sys::stat(file, status);
  std::string text(status.st_size, '\0');
  text.resize(std::max<ssize_t>(pread(file, text.data(), text.size(), 0), 0));
  return text;
}

// Returns 0 or -errno. A network file system reports a full disk only when asked to write the data out, and
// shows other machines nothing before.
long write_durably(int file, string_view text, size_t offset) {
  const long written = sys::call(SYS_pwrite64, file, text.data(), text.size(), offset);
  if (written != static_cast<long>(text.size())) return written < 0 ? written : -ENOSPC;
  return sys::call(SYS_fdatasync, file);
}

// The line takes the place of the spaces at the end, and of a line that was cut short.
long add_line_to(int file, const Json& fields, size_t room_after) {
  const std::string line = fields.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  return write_durably(file, line + std::string(room_after, ' '), content_of(file).rfind('\n') + 1);
}

Words ids_of_jobs() {
  Words ids;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(jobs_directory(), error)) {
    if (entry.path().extension() == kStateSuffix) ids.push_back(entry.path().stem());
  }
  if (error && error != std::errc::no_such_file_or_directory)
    throw Failure(fmt::format("cannot read the records of jobs in '{}': {}",
                              printable(jobs_directory().string()), error.message()));
  return ids;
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
const std::filesystem::path& jobs_directory() {
  static const std::filesystem::path directory = find_jobs_directory();
  return directory;
}

std::string path_of_job(const std::string& id, const char* suffix) {
  return jobs_directory() / (id + suffix);
}

std::optional<JobRecord> read_job(const std::string& id) {
  const sys::Fd file = sys::open(path_of_job(id, kStateSuffix).c_str(), O_RDONLY | O_NONBLOCK);
  if (!file) return file.get() == -ENOENT ? std::nullopt : std::optional(JobRecord{id});
  // The lock comes first, or a job that ended in between would look lost.
  const bool is_locked = lease::find_lock(file.get()).l_type != F_UNLCK;
  const std::string text = content_of(file.get());
  if (text.empty()) return {};  // it has yet to be accepted
  try {
    return parse_job(id, merge_lines(text), is_locked);
  } catch (const std::exception&) {
    return JobRecord{id};
  }
}

std::vector<JobRecord> read_jobs() {
  std::vector<JobRecord> jobs;
  std::map<std::string, std::string> replacements;
  for (const std::string& id : ids_of_jobs()) {
    std::optional<JobRecord> job = read_job(id);
    if (!job) continue;
    if (!job->replaces.empty()) replacements[job->replaces] = id;
    jobs.push_back(std::move(*job));
  }
  // A crash may have come between a rerun and its note in the old record.
  for (JobRecord& job : jobs) {
    if (replacements.contains(job.id)) job.replaced_by = replacements[job.id];
  }
  std::ranges::sort(jobs, {}, &JobRecord::submitted);
  return jobs;
}

// The state goes last, so that nothing is ever left without it.
bool remove_job(const std::string& id) {
  for (const char* suffix : {kOutputSuffix, kRequestSuffix}) unlink(path_of_job(id, suffix).c_str());
  return unlink(path_of_job(id, kStateSuffix).c_str()) == 0;
}

void remove_unwritten_jobs() {
  for (const std::string& id : ids_of_jobs()) {
    const sys::Fd file = sys::open(path_of_job(id, kStateSuffix).c_str(), O_RDWR | O_NONBLOCK);
    const auto is_empty = [&] { return sys::call(SYS_lseek, file.get(), 0, SEEK_END) == 0; };
    if (is_empty() && lease::set_lock(file.get(), F_WRLCK) == 0 && is_empty()) remove_job(id);
  }
}

void mark_replaced(const std::string& id, const std::string& by) {
  add_line_to(sys::open(path_of_job(id, kStateSuffix).c_str(), O_RDWR).get(), {{"replaced_by", by}}, 0);
}

// Until it is locked, the file looks like that of a submission that was killed, and may be removed.
long RecordWriter::create() {
  id_ = fmt::format("{:08x}", sys::random_id() & 0xffffffff);
  // O_EXCL keeps ids apart between machines too.
  record_ = sys::open(path_of_job(id_, kStateSuffix).c_str(), O_RDWR | O_CREAT | O_EXCL, AT_FDCWD, 0600);
  if (const long error = record_ ? lease::set_lock(record_.get(), F_WRLCK) : record_.get()) return error;
  struct stat status {};
  return sys::stat(record_.get(), status) == 0 && status.st_nlink == 0 ? -EAGAIN : 0;
}

RecordWriter::RecordWriter(const JobRecord& job, string_view request) {
  make_jobs_directory();
  long error = -EAGAIN;
  while (error == -EEXIST || error == -EAGAIN) error = create();
  if (!record_) cannot_keep_record(error);
  const auto make = [&](const char* suffix, int flags) {
    return sys::open(path_of_job(id_, suffix).c_str(), O_WRONLY | O_CREAT | O_TRUNC | flags, AT_FDCWD, 0600);
  };
  output_ = make(kOutputSuffix, O_APPEND);
  const sys::Fd request_file = make(kRequestSuffix, 0);

  // The later lines get their room now, while a full disk can still be reported to the user.
  constexpr size_t kRoomForLaterLines = 2048;
  const Json fields = {{"format", kRecordFormat},
                       {"name", job.name},
                       {"command", job.command},
                       {"directory", job.directory},
                       {"host", sys::host_name().view()},
                       {"boot", boot_id()},
                       {"pid", getpid()},
                       {"pid_namespace", pid_namespace()},
                       {"submitted", time_now()},
                       {"time_limit", job.time_limit ? Json(*job.time_limit) : Json()},
                       {"after", job.after},
                       {"replaces", text_or_null(job.replaces)},
                       {"first_submitted", job.replaces.empty() ? Json() : Json(job.first_submitted)}};
  if (error == 0) error = std::min({0, output_.get(), request_file.get()});
  if (error == 0) error = write_durably(request_file.get(), request, 0);
  if (error == 0) error = add_line_to(record_.get(), fields, kRoomForLaterLines);
  if (error == 0) return;
  remove_job(id_);
  cannot_keep_record(error);
}

void RecordWriter::add_line(const Json& fields) const { add_line_to(record_.get(), fields, 0); }

void RecordWriter::add_start(const std::vector<std::string>& gpus) const {
  add_line({{"started", time_now()}, {"gpus", gpus}, {"pid", getpid()}});
}

void RecordWriter::add_supervisor() const { add_line({{"pid", getpid()}}); }

void RecordWriter::add_end(JobState state, int exit_status, string_view reason) const {
  add_line({{"ended", time_now()},
            {"end", name_of(state)},
            {"exit_status", exit_status},
            {"end_reason", text_or_null(reason)}});
}

void RecordWriter::add_output_error(string_view error) const { add_line({{"output_error", error}}); }

}  // namespace gpushim::cli
