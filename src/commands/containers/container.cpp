// gpushim container
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "commands/common/child.h"
#include "commands/common/commands.h"
#include "commands/common/output.h"
#include "commands/common/self.h"
#include "commands/containers/injection.h"
#include "commands/containers/job_variables.h"
#include "decide/graphics_gpus.h"
#include "exec/installation.h"
#include "known/vendors/amd.h"

namespace gpushim::cli {
namespace {

// For text without a newline. dash lacks $'\033', so printf makes the characters that are not safe to show.
std::string quote_piece(string_view text) {
  if (printable(text) == text) return shell_quote(text);
  std::string escaped;
  for (const unsigned char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '\\';
    escaped += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\0{:03o}", c);
  }
  return fmt::format("\"$(printf %b {})\"", shell_quote(escaped));
}

// Newlines stay outside $(...), which would drop those at the end.
std::string quote_word(string_view word) {
  std::string quoted;
  while (has_part(word, "\n")) quoted += quote_piece(take_until(word, '\n')) + "'\n'";
  return quoted + quote_piece(word);
}

// The line runs exactly these words, and holds no control character but newlines. An image chooses its own
// entrypoint, and must not be able to drive the terminal with it.
std::string shell_line(const Words& command) {
  Words quoted;
  for (const std::string& word : command) quoted.push_back(quote_word(word));
  return fmt::format("{}\n", fmt::join(quoted, " "));
}

void append(Words& words, const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

std::string bind_argument(const Injection::Mount& mount) {
  if (mount.source.find_first_of(":,") != std::string::npos) {
    throw Failure(fmt::format("a container engine cannot mount '{}', which has a colon or comma; move it",
                              mount.source));
  }
  return fmt::format("{}:{}{}", mount.source, mount.target, mount.writable ? "" : ":ro");
}

bool chooses_own_gpus(const ContainerOptions& options) {
  return std::any_of(
      options.engine_options.begin(), options.engine_options.end(), [](const std::string& word) {
        return has_prefix(word, "--gpu") || has_prefix(word, "--nv") || has_part(word, "nvidia") ||
               word == "--rocm" || has_part(word, "/dev/kfd") || has_part(word, "amd.com/gpu");
      });
}

bool should_add_gpus(const ContainerOptions& options) {
  return !is_simulated() && !chooses_own_gpus(options);
}

bool has_amds_gpus() { return observe_self().vendor == &amd::kVendor; }

// What the image would run: its entrypoint, then the user's arguments or else its own.
Words command_of_image(const ContainerOptions& options) {
  const auto output =
      output_of({options.engine, "image", "inspect", "--format", "{{json .Config}}", options.image});
  const Json config = Json::parse(output.value_or(""), nullptr, false);
  if (!config.is_object()) {
    throw Failure(fmt::format("{0} cannot inspect the image '{1}'; fetch it with '{0} pull {1}'",
                              options.engine, options.image));
  }
  const auto list = [&](const char* key) {
    return config.contains(key) && config[key].is_array() ? config[key].get<Words>() : Words();
  };
  Words command = list("Entrypoint");
  append(command, options.arguments.empty() ? list("Cmd") : options.arguments);
  if (command.empty())
    throw Failure(fmt::format("the image '{}' has no command; give one after --", options.image));
  return command;
}

// In integers if the container will number the GPUs as this process does, because some programs, such as
// vLLM, crash on UUIDs.
Words nvidias_variables(const Facts& facts, bool numbers_agree) {
  const Vendor& vendor = *facts.context.vendor;
  Words entries;
  for (const PoolEntry& entry : facts.pool.entries)
    entries.push_back(numbers_agree ? std::to_string(entry.gpu->index) : std::string(entry.gpu->full_uuid()));
  Words variables{fmt::format("{}={}", vendor.list_variable, fmt::join(entries, ","))};
  if (numbers_agree) variables.push_back(fmt::format("{}={}", vendor.order_variable, vendor.bus_order));
  return variables;
}

Words amds_variables(const Facts& facts, bool numbers_agree) {
  const amd::Gpus gpus = amd::gpus_numbered(arena(), facts.context, facts.pool.spelled);
  if (!numbers_agree && !std::ranges::all_of(gpus, &Gpu::has_own_id))
    throw Failure(
        "these GPUs have no ids of their own, and the container will number them anew; pass their render "
        "nodes to the engine yourself");
  List<Change> changes(arena());
  amd::write_lists_for_rocr(arena(), facts.context, gpus, changes);
  Words variables;
  for (const auto& [name, value] : changes) {
    if (value) variables.push_back(fmt::format("{}={}", name, *value));
  }
  return variables;
}

// A container inherits neither the variable nor the cgroup that limit this process, so the limit is handed
// in.
Words pool_variables(const ContainerOptions& options) {
  const Binding host = dry_run(observe_for_report());
  const Machine& machine = host.facts.machine;
  const Pool& pool = host.facts.pool;
  // A missing rank may still come from the launcher that runs the line, and a GPU may come free by then.
  const Assignment& assignment = host.assignment;
  if (assignment.outcome == Outcome::refused && host.facts.plan.action != Action::refuse &&
      !wants_lease(host.facts))
    throw Failure(assignment.error.line(arena()), exit_status_of(assignment));
  const Vendor& vendor = *host.facts.context.vendor;
  const Value list = vendor.list_in(arena(), host.facts.context).text;
  if (hides_all_gpus(list)) return {fmt::format("{}=", vendor.list_variable)};
  if (pool.size() == 0 || (!list && machine.denied == 0 && pool.allocated_by.empty())) return {};
  if (!pool.identified())
    throw Failure(fmt::format("cannot tell which GPUs {} names; list them by UUID", vendor.list_variable));
  const bool numbers_agree =
      !chooses_own_gpus(options) && machine.unreachable == 0 && !machine.has_mig && !machine.mps_running;
  Words variables = &vendor == &amd::kVendor ? amds_variables(host.facts, numbers_agree)
                                             : nvidias_variables(host.facts, numbers_agree);
  variables.emplace_back("GPUSHIM_DEVICES=");
  if (host.facts.plan.action != Action::keep) return variables;
  variables.emplace_back("GPUSHIM_POLICY=off");  // bound already
  if (&vendor != &amd::kVendor)
    variables.push_back(fmt::format("{}={}", kBoundOutsideVariable, describe_for_container(arena(), host)));
  return variables;
}

// podman expands the prefixes in container.env as it starts. docker takes only whole names, so it gets those
// that are set now.
Words names_for_docker() {
  Words prefixes = read_job_variables();
  std::erase_if(prefixes, [](const std::string& line) { return line.back() != '*'; });
  return variables_matching(prefixes);
}

Words oci_command(const ContainerOptions& options, const Injection& injection) {
  const string_view engine = base_name(options.engine);
  Words words{options.engine, "run", "--rm"};
  if (should_add_gpus(options) && has_amds_gpus()) {
    append(words, {"--device=/dev/kfd", "--device=/dev/dri"});
  } else if (should_add_gpus(options)) {
    words.emplace_back(engine == "docker"       ? "--gpus=all"
                       : engine == "podman-hpc" ? "--gpu"
                                                : "--device=nvidia.com/gpu=all");
  }
  for (const Injection::Mount& mount : injection.mounts) append(words, {"-v", bind_argument(mount)});
  append(words, {"--env-file", job_variables_file()});
  Words variables = injection.variables;
  if (!injection.rank_variable.empty()) variables.push_back(injection.rank_variable);
  if (engine == "docker") append(variables, names_for_docker());
  append(variables, pool_variables(options));
  for (const std::string& variable : variables) append(words, {"-e", variable});
  append(words, options.engine_options);
  if (engine == "podman-hpc") {
    // Its MPI flags start the command through `podman exec`, which uses no entrypoint. It takes its own flags
    // from anywhere before a "--", which it drops, and with an MPI flag it crashes on a second one.
    append(words, {"--entrypoint", "", "--", options.image, injection.command, "exec"});
  } else {
    append(words, {"--entrypoint", injection.command, options.image, "exec", "--"});
  }
  append(words, command_of_image(options));
  return words;
}

Words apptainer_command(const ContainerOptions& options, const Injection& injection) {
  // Apptainer would hand in LD_PRELOAD, whose paths mean nothing inside.
  Words words{"env", "-u", "LD_PRELOAD"};
  // Without this, a shell expands the variables' values, and the arguments of an image that came from Docker.
  // It is a variable because releases that lack --no-eval would refuse the flag.
  words.emplace_back("APPTAINER_NO_EVAL=1");
  if (base_name(options.engine) == "singularity") words.emplace_back("SINGULARITY_NO_EVAL=1");
  for (const std::string& prefix : apptainer_prefixes(options.engine)) {
    for (const std::string& variable : injection.variables) words.push_back(prefix + variable);
  }
  append(words, {std::string(program_file("gpushim")), "hand-in", options.engine, "exec"});
  if (should_add_gpus(options)) words.emplace_back(has_amds_gpus() ? "--rocm" : "--nv");
  for (const Injection::Mount& mount : injection.mounts) append(words, {"-B", bind_argument(mount)});
  append(words, options.engine_options);
  append(words, {options.image, injection.command, "exec", "--", "/.singularity.d/runscript"});
  append(words, options.arguments);
  return words;
}

}  // namespace

int run_container(const ContainerOptions& options) {
  const string_view engine = base_name(options.engine);
  const bool is_apptainer = has_word("apptainer singularity", engine);
  if (!is_apptainer && !has_word("podman podman-hpc docker", engine)) {
    throw Failure(
        fmt::format("'{}' is no container engine that gpushim knows; use podman, podman-hpc, docker, "
                    "apptainer or singularity",
                    options.engine));
  }
  const Injection injection = plan_injection();
  const Words command =
      is_apptainer ? apptainer_command(options, injection) : oci_command(options, injection);
  if (options.run) become(command);
  print(shell_line(command));
  return 0;
}

}  // namespace gpushim::cli
