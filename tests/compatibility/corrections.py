"""The wrong results of the released build that have been corrected. Any other difference fails the suite.

Each function looks at a case and its two outcomes, and returns the names of what may differ because of it:
variables, keys of explain's report, `status`, `init` and `gpus`. Its docstring is the reason.
"""

from compatibility.cases import UNCHANGED
from compatibility.running import VISIBLE

THE_LIST = {VISIBLE, "CUDA_DEVICE_ORDER", "gpus"}
THE_WHOLE_ASSIGNMENT = THE_LIST | {"init", "status", "pool", "pool_source", "outcome", "findings", "rank"}
THE_WHOLE_ASSIGNMENT |= {"rank_variables", "cpus", "GPUSHIM_SIM_CPUS", "LOCAL_RANK"}
CORRECTIONS = []


def correction(function):
    CORRECTIONS.append(function)
    return function


def allow(names, condition):
    return set(names) if condition else set()


@correction
def policy_off_gives_the_pool_back(case, old, new):
    """GPUSHIM_POLICY=off inside a rank left the rank's list narrowed."""
    is_off_inside = any(level.settings.get("policy") == "off" for level in case.levels[1:])
    return allow(
        THE_WHOLE_ASSIGNMENT, is_off_inside or (case.levels[0].through_exec and "off" in case.settings("policy"))
    )


@correction
def zero_rank_needs_a_rank(case, old, new):
    """--zero-rank gave LOCAL_RANK=0 to a process with no rank, which hangs Lightning."""
    has_no_rank = "1" in case.settings("zero-rank") and new.variable("LOCAL_RANK") is None
    return allow(["LOCAL_RANK", "rank_variables"], has_no_rank)


@correction
def zero_rank_at_load(case, old, new):
    """--zero-rank came too late for Python where the GPU is chosen at cuInit."""
    is_zero = "1" in case.settings("zero-rank") and new.environment.get("LOCAL_RANK") == "0"
    return allow(["LOCAL_RANK", "GPUSHIM_TRUE_LOCAL_RANK"], is_zero)


@correction
def cpus_beside_all_gpus(case, old, new):
    """--cpu-bind closest used only the CPUs beside a rank's first GPU."""
    gpus = (new.variable(VISIBLE) or "").count(",") + 1
    return allow(["GPUSHIM_SIM_CPUS", "cpus"], case.settings("cpu-bind") and (gpus > 1 or case.settings("gpus")))


@correction
def cpus_for_an_inner_rank(case, old, new):
    """A rank with several GPUs was pinned beside the first, so a nested rank on another was warned of distant CPUs."""
    outer_is_pinned = any({"cpu-bind", "gpus"} <= level.settings.keys() for level in case.levels[:-1])
    only_the_warning_is_gone = new.codes() <= old.codes() and old.codes() - new.codes() == {"no-cpus-near-gpu"}
    return allow(["findings"], outer_is_pinned and only_the_warning_is_gone)


@correction
def any_spelling(case, old, new):
    """A program that named one of its own GPUs in another spelling was overruled."""
    lists = [value or "" for value in (case.inherited_list, *case.written_lists())]
    before, after = (set((outcome.variable(VISIBLE) or "").split(",")) for outcome in (old, new))
    has_uuids = case.node == "mig" or any("uuid" in value for value in lists)
    # Where only NVML knows the UUIDs, the comparison now waits for cuInit.
    if case.node in ("mig", "cold", "wsl"):
        return allow(THE_LIST | {"pool", "pool_source"}, case.written_lists() and has_uuids)
    # A launcher that starts below the written list divides that list.
    is_divided = any(level.written_list != UNCHANGED for level in case.levels[:-1]) and len(after) <= len(before)
    return allow(THE_LIST | {"pool"}, case.written_lists() and has_uuids and (after <= before or is_divided))


@correction
def overruling_is_said(case, old, new):
    """A written list was overruled in silence although that could put two processes on one GPU."""
    return allow(["findings"], case.written_lists() and old.codes() ^ new.codes() == {"overruled"})


@correction
def lease_takes_the_fastest_card(case, old, new):
    """On a node of mixed models, a lease took the first card on the bus, which may be the display's."""
    before, after = ((outcome.variable(VISIBLE) or "").split(",") for outcome in (old, new))
    has_no_list = case.inherited_list is None or None in case.written_lists()
    # A list that the job writes may name a card of its new lease, and then narrows it.
    is_as_long = len(before) == len(after) or ",".join(after) in case.written_lists()
    return allow([VISIBLE, "gpus", "pool"], case.node == "mixed" and has_no_list and is_as_long and after[0] != "0")


@correction
def lock_inside_a_rank(case, old, new):
    """--lock was ignored below a rank that had been bound. Such a job now leases, or is refused like any other."""
    is_lock_inside = any(level.settings.get("policy") == "lock" for level in case.levels[1:])
    # It was also taken too late: past a list that was written for it, or only by a later process.
    was_late = any(
        level.settings.get("policy") == "lock"
        and any(outer.launcher not in ("none", "sbatch") for outer in case.levels[:number])
        and (level.written_list != UNCHANGED or level is not case.levels[-1])
        for number, level in enumerate(case.levels)
    )
    return allow(old.facts() | new.facts(), was_late or (is_lock_inside and not old.has_lease))


@correction
def bound_at_load_without_uuids(case, old, new):
    """Where /proc had no UUIDs, a rank with `closest` was bound too late for its shell or for Python."""
    return allow(
        THE_WHOLE_ASSIGNMENT, case.node == "cold" and "closest" in case.settings("cpu-bind") + case.settings("map")
    )


@correction
def static_program_with_a_bad_list(case, old, new):
    """Where only NVML lists the GPUs, a static program was started with entries that name none."""
    gpus = 2 if case.node == "mig" else 4
    entries = (old.variable(VISIBLE) or "").split(",")
    was_bad = any(entry.isdigit() and int(entry) >= gpus for entry in entries)
    names = old.facts() if new.status == 125 else [VISIBLE]
    return allow(names, case.stage == "static" and case.node in ("mig", "wsl") and was_bad)


@correction
def own_lists_draw_no_alarm(case, old, new):
    """Ranks were said to share GPUs where the launcher may have given each a list of its own."""
    may_be_own = {"jsrun", "flux"} & set(case.launchers())
    return allow(["findings"], may_be_own and old.codes() - new.codes() == {"ranks-share-gpus"})


@correction
def jsrun_sets_open_mpis_variables(case, old, new):
    """A rank of jsrun was taken for one of Open MPI, whose variables jsrun sets too."""
    jsrun, open_mpi = (
        {(level.rank, level.size) for level in case.levels if level.launcher == name} for name in ("jsrun", "openmpi")
    )
    return allow(THE_LIST | {"rank", "rank_variables"}, jsrun & open_mpi)
