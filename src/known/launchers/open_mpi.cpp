#include "known/launchers/open_mpi.h"

#include "base/catalogue.h"
#include "known/schedulers/slurm.h"
#include "model/quantities.h"

namespace gpushim::open_mpi {
namespace {

constexpr size_t kLongestAgent = 2900;  // well within what a remote shell takes as one command

// Open MPI pastes its launch agent into a remote shell command without quoting it.
bool is_inert_in_shell(string_view text) {
  return std::all_of(text.begin(), text.end(), [](char c) {
    return is_digit(c) || to_lower(c) != to_upper(c) || string_view("_-+./:,=@").find(c) != string_view::npos;
  });
}

bool starts_daemons(const Context& context) {
  const string_view name = context.program.name;
  // MPICH's mpirun has the same name.
  if (has_part(context.executable, "hydra") || has_word("orted prted prun", name)) return false;
  // Open MPI 5's mpirun becomes prterun, and has had its setup by then.
  return name != "prterun" || !context.environment.find("PRTE_MCA_schizo_proxy");
}

bool launches_over_ssh(const Context& context) {
  const Environment& environment = context.environment;
  return !environment.has("SLURM_JOB_ID") || has_word("rsh ssh", environment["OMPI_MCA_plm"]) ||
         has_word("rsh ssh", environment["PRTE_MCA_plm"]) || context.program.has_argument("rsh ssh");
}

// Open MPI drops the environment over ssh, and its own list of variables to forward may not be combined with
// the user's -x. So its remote daemons are started through `env`, and the ranks inherit from them.
void forward_over_ssh(Arena& arena, const Context& context, const LauncherSetup& setup) {
  const Program& program = context.program;
  const bool agent_is_taken =
      program.has_argument("--launch-agent -launch-agent orte_launch_agent prte_launch_agent");
  TextBuilder command(arena);
  TextBuilder missing_flags(arena);
  const auto forward = [&](string_view name, string_view value) {
    const bool fits = command.view().size() + name.size() + value.size() < kLongestAgent;
    if (!agent_is_taken && fits && is_inert_in_shell(name) && is_inert_in_shell(value)) {
      command << ' ' << name << '=' << value;
    } else if (!program.has_argument(name)) {
      missing_flags.separate(" ") << "-x " << name;
    }
  };
  command << "/usr/bin/env";
  forward("LD_PRELOAD", context.library);
  context.environment.for_each(kOwnPrefix, [&](string_view name, string_view value) {
    if (!is_internal_variable(name)) forward(name, clean_value(value));
  });
  if (!setup.settings.program_names.empty()) forward(kProgramNamesVariable, setup.settings.program_names);
  if (context.environment.has(kCommandVariable))
    forward(kCommandVariable, context.environment[kCommandVariable]);
  // A rank on another node needs the saved assignment only to refuse a lease that is not its node's.
  if (!setup.lease_saved.empty()) forward(kAssignmentVariable, setup.lease_saved);
  if (!missing_flags.empty() &&
      program.has_argument("-H -host --host -hostfile --hostfile -machinefile --machinefile")) {
    const string_view why =
        agent_is_taken ? "the command line sets the launch agent" : "a value would need quoting";
    setup.warnings.push(diagnose(arena, msg::kNotForwarded, {why, missing_flags}));
  }

  const auto wrap_agent = [&](string_view name, string_view daemon) {
    const string_view users = context.environment[name];
    const bool keeps_users = !users.empty() && !has_prefix(users, "/usr/bin/env LD_PRELOAD=");
    setup.changes.push({name, arena.concat(command, ' ', keeps_users ? users : daemon)});
  };
  wrap_agent("OMPI_MCA_orte_launch_agent", "orted");
  wrap_agent("PRTE_MCA_prte_launch_agent", "prted");
  // Open MPI 5 cuts the agent at its first '=' when it passes it to daemons that start other daemons.
  setup.set_default(context.environment, "PRTE_MCA_plm_ssh_no_tree_spawn", "1");
}

}  // namespace

// The children of MPI_Comm_spawn count their local ranks from 0 again, but their node ranks go on.
int ranks_before(const Environment& environment, int rank) {
  return std::max(0, parse_int(environment["OMPI_COMM_WORLD_NODE_RANK"]).value_or(0) - rank);
}

void set_up(Arena& arena, const Context& context, const LauncherSetup& setup) {
  if (!starts_daemons(context)) return;
  if (launches_over_ssh(context)) {
    forward_over_ssh(arena, context, setup);
  } else {
    slurm::give_daemons_all_gpus(arena, context.environment, setup);
  }
}

}  // namespace gpushim::open_mpi
