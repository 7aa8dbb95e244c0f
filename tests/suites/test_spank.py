"""The Slurm plugin, on real Slurm with two nodes. No test sets LD_PRELOAD for gpushim."""

import json
import re
import shlex
import shutil

import pytest
from support.docs import first_block, readme_command
from support.node import own_lines
from support.paths import build, compile_program, need
from support.plugin import (
    EACH_ITS_OWN,
    EACH_SEES_BOTH,
    FOUR_TASKS,
    IN_ORDER,
    MPIRUN,
    REVERSED,
    SHOW_LIST,
    TWO_TASKS,
    UNBOUND,
    batch,
    configure,
    in_turn,
    lines,
    parts,
    plugin,
    start,
)


@pytest.fixture(scope="module")
def plain_cluster():
    yield from start(cgroups=False)


@pytest.fixture(scope="module")
def cluster_with_cgroups():
    yield from start(cgroups=True)


@pytest.fixture
def slurm(plain_cluster):
    return configure(plain_cluster)


@pytest.fixture(params=["plain_cluster", "cluster_with_cgroups"])
def either(request):
    return configure(request.getfixturevalue(request.param))


def test_manuals_line(either):
    line = first_block("site.md", "The Slurm plugin")
    assert either.seen(either.run(line.replace(" --gpushim", ""))) == EACH_SEES_BOTH
    result = either.run(line)
    assert (either.seen(result), own_lines(result.stderr)) == (EACH_ITS_OWN, [])


def test_readmes_command(slurm):
    seen = slurm.seen(slurm.run(readme_command("A whole site")))
    assert len(set(seen)) == 2 and set(seen) <= set(EACH_ITS_OWN)


def test_on_for_all_with_the_clusters_settings(either):
    configure(either, "on view=rank unranked=keep")
    commands = (f"srun {TWO_TASKS} --gpushim=map=1,0 {SHOW_LIST}", f"srun {TWO_TASKS} --gpushim=view=only {SHOW_LIST}")
    assert parts(either.run(in_turn(*commands))) == [["0:1,0", "1:1,0"], IN_ORDER]
    assert either.seen(either.run("srun -w n1 -n1 --gres=gpu:2 ./sim")) == ["n1:0 n1:1"]


def test_srun_under_export_none(either):
    srun = f"srun {FOUR_TASKS} --export=NONE"
    assert either.seen(either.run(f"{srun} ./sim", preload=True)) == EACH_SEES_BOTH
    assert either.seen(either.run(f"{srun} --gpushim ./sim")) == EACH_ITS_OWN


@pytest.mark.parametrize("export", ["ALL", "NONE"])
def test_sbatch(either, export):
    script = f"srun ./sim; {MPIRUN} ./sim; mpirun.mpich ./sim"
    assert either.seen(batch(either, f"{FOUR_TASKS} --export={export}", script)) == sorted(EACH_SEES_BOTH * 3)
    result = batch(either, f"{FOUR_TASKS} --export={export} --gpushim", script)
    assert (either.seen(result), own_lines(result.stderr)) == (sorted(EACH_ITS_OWN * 3), [])


def test_gpus_per_task(either):
    job = "-N2 --ntasks-per-node=2 --gpus-per-task=1"
    assert len(set(either.seen(batch(either, job, f"{MPIRUN} ./sim"))[2:])) == 1
    result = batch(either, f"{job} --gpushim", f"srun ./sim; {MPIRUN} ./sim")
    assert (either.seen(result), own_lines(result.stderr)) == (sorted(EACH_ITS_OWN * 2), [])


def test_salloc(either):
    script = shlex.quote(f"srun ./sim; {MPIRUN} ./sim")
    assert either.seen(either.run(f"salloc -Q {FOUR_TASKS} sh -c {script}")) == sorted(EACH_SEES_BOTH * 2)
    assert either.seen(either.run(f"salloc -Q {FOUR_TASKS} --gpushim sh -c {script}")) == sorted(EACH_ITS_OWN * 2)
    on_a_node = f"/run/on n1 salloc -Q {TWO_TASKS} %s {MPIRUN} ./sim"
    assert either.seen(either.run(on_a_node % "")) == EACH_SEES_BOTH[:2]
    assert either.seen(either.run(on_a_node % "--gpushim")) == EACH_ITS_OWN[:2]


@pytest.mark.parametrize("submit", ["sbatch --export=ALL", "sbatch --export=NONE", "salloc"])
def test_steps_inherit_and_override(slurm, submit):
    steps = {
        f"srun {SHOW_LIST}": REVERSED,
        f"srun --gpushim=view=first {SHOW_LIST}": ["0:1,0", "1:0,1"],
        f"srun --gpushim=map=block {SHOW_LIST}": IN_ORDER,
        f"GPUSHIM_MAP=block srun --export=ALL {SHOW_LIST}": IN_ORDER,
        f"srun --gpushim=off {SHOW_LIST}": UNBOUND,
        "srun -n1 --gpushim=off sh -c 'echo \"<$LD_PRELOAD$ASAN_OPTIONS>\"'": ["<>"],
        f"srun -n1 --gpushim=off srun --overlap -n2 {SHOW_LIST}": UNBOUND,
    }
    options = f"{TWO_TASKS} --gpushim=map=1,0"
    if submit == "salloc":
        result = slurm.run(f"salloc -Q {options} sh -c {shlex.quote(in_turn(*steps))}")
    else:
        result = batch(slurm, f"{options} {submit.split()[1]}", in_turn(*steps))
    assert parts(result) == list(steps.values())


def settings_of(slurm, text):
    result = slurm.run(f"srun -n1 --gpushim={shlex.quote(text)} env")
    assert result.returncode == 0, result.stderr
    found = dict(line.split("=", 1) for line in result.stdout.splitlines() if line.startswith("GPUSHIM_"))
    return {name.removeprefix("GPUSHIM_"): value for name, value in found.items() if "_SIM_" not in name}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("map=3,2,1,0,view=first", {"MAP": "3,2,1,0", "VIEW": "first"}),
        (
            "Devices=0,2-3,LOCK,wait, CPU_Bind=Closest,--mps,gpushim_log=error,",
            {"DEVICES": "0,2-3", "POLICY": "lock", "WAIT": "forever", "CPU_BIND": "Closest", "MPS": "1"}
            | {"LOG": "error"},
        ),
        ("lock-dir='/a,b=$c %s',map=cyclic,map=block", {"LOCK_DIR": "/a,b=$c %s", "MAP": "block"}),
    ],
)
def test_spellings(slurm, text, expected):
    assert settings_of(slurm, text) == expected


def test_every_setting_with_keywords_is_taken(slurm):
    table = json.loads(slurm.head.gpushim("describe").stdout)["settings"]
    chosen = [(setting, setting["words"].split()[-1]) for setting in table if setting["words"]]
    text = ",".join(f"{setting['flag'][2:]}={word}" for setting, word in chosen)
    assert settings_of(slurm, text) == {setting["variable"][8:]: word for setting, word in chosen}


@pytest.mark.parametrize("command", ["srun {} true", "sbatch {} --wrap true", "salloc {} true"])
def test_bad_values_are_refused_before_a_job_exists(slurm, command):
    def next_job():
        return int(slurm.run("sbatch --parsable --hold --wrap true; scancel --me").stdout)

    before = next_job()
    for text, words in (
        ("view=first,map=zigzag", ("map='zigzag'", "use block, cyclic")),
        ("map=1,0,veiw=first", ("'veiw'", "did you mean view?")),
        ("everything", ("'everything'", "cpu-bind")),
        ("map", ("map=VALUE", "closest")),
    ):
        result = slurm.run(command.format(f"--gpushim={text}"))
        (line,) = own_lines(result.stderr)
        assert result.returncode != 0 and all(word in line for word in words)
    assert next_job() == before + 1


def test_on_for_all(either):
    show = f"srun {TWO_TASKS} %s {SHOW_LIST}"
    assert lines(either.run(show % "")) == UNBOUND
    configure(either, "on map=1,0")
    commands = (show % "", show % "--gpushim=map=block", f"GPUSHIM_MAP=block {show % ''}", show % "--gpushim=off")
    assert parts(either.run(in_turn(*commands))) == [REVERSED, IN_ORDER, IN_ORDER, UNBOUND]
    script = f"srun ./sim; {MPIRUN} ./sim"
    assert either.seen(batch(either, f"{FOUR_TASKS} --export=NONE", script)) == sorted(EACH_ITS_OWN * 2)
    opted_out = batch(either, f"{FOUR_TASKS} --export=NONE --gpushim=off", script)
    assert either.seen(opted_out) == sorted(EACH_SEES_BOTH * 2)


def test_on_with_no_file_changes_nothing_that_a_program_sees(either):
    show = "sh -c 'env | grep -E \"^_?(CUDA|GPUSHIM|JAX|OMPI_MCA|PRTE)_\"'"
    script = f"./sim; srun ./sim; {MPIRUN} ./sim"

    def seen():
        result = batch(either, FOUR_TASKS, script)
        return either.seen(result), own_lines(result.stderr), lines(either.run(f"srun {TWO_TASKS} {show}"))

    either.plugstack.write_text("")
    control = seen()
    assert control[0] == sorted(["n1:0 n1:1", *EACH_SEES_BOTH * 2])
    configure(either, "on")
    assert seen() == control
    assert "libgpushim" in either.run("srun -n1 printenv LD_PRELOAD").stdout
    assert either.seen(either.run(f"srun {FOUR_TASKS} --gpushim ./sim")) == EACH_ITS_OWN


def test_sites_defaults_alone_change_nothing_for_other_jobs(slurm):
    show = "srun -w n1 env | grep -v ^SLURM | grep -v ^SRUN"
    slurm.plugstack.write_text("")
    without_plugin = lines(slurm.run(show))
    configure(slurm, "map=1,0")
    assert lines(slurm.run(show)) == without_plugin
    assert lines(slurm.run(f"srun {TWO_TASKS} --gpushim {SHOW_LIST}")) == REVERSED


def test_bad_arguments_fail_no_job(slurm):
    assert "gpushim: plugstack.conf: spank_gpushim.so map='zigzag'" in slurm.run("cat /run/n1.log").stdout
    for arguments, option, expected, warnings in (
        ("map=zigzag", "", UNBOUND, 0),
        ("on map=zigzag", "", UNBOUND, 1),
        ("on map=zigzag", "--gpushim=off", UNBOUND, 0),
        ("map=1,0 %s%n = '", "--gpushim", IN_ORDER, 1),
    ):
        result = configure(slurm, arguments).run(f"srun {TWO_TASKS} {option} {SHOW_LIST}")
        assert (lines(result), len(own_lines(result.stderr))) == (expected, warnings)


def test_missing_library_fails_only_the_job_that_asked(slurm, scratch):
    shutil.copytree(build.root / "lib", scratch / "lib", symlinks=True)
    configure(slurm, "on map=block", tree=scratch)
    assert lines(slurm.run(f"srun {TWO_TASKS} {SHOW_LIST}")) == IN_ORDER
    (scratch / "lib/libgpushim.so.0").unlink()
    result = slurm.run(f"srun {TWO_TASKS} {SHOW_LIST}")
    assert lines(result) == UNBOUND and result.stderr.count("\n") == 1 and "libgpushim.so.0" in result.stderr
    slurm.plugstack.write_text(f"optional {plugin(scratch)}\n")
    asked = slurm.run(f"srun {TWO_TASKS} --gpushim {SHOW_LIST}")
    assert (asked.returncode, asked.stdout) == (125, "") and "--gpushim=off" in asked.stderr


def test_shared_address_sanitizer(slurm):
    compile_program(need("gcc"), "show_environment.c", slurm.head.directory / "asan", "-fsanitize=address")
    asan = "setarch -R ./asan"  # this sanitizer cannot cope with the address randomisation of recent kernels
    slurm.head.env["ASAN_OPTIONS"] = "detect_leaks=0"
    try:
        other_preload = {"LD_PRELOAD": build.program("libplugin2.so")}
        assert "does not come first" in slurm.run(f"srun {asan}", env=other_preload).stderr
        configure(slurm, "on map=block")
        script = in_turn(
            f"srun {asan} CUDA_VISIBLE_DEVICES",
            f"{asan} ASAN_OPTIONS",
            f"ASAN_OPTIONS=detect_leaks=0 {MPIRUN} {asan} CUDA_VISIBLE_DEVICES",
            f"LD_PRELOAD=$(gcc -print-file-name=libasan.so) setarch -R srun -n1 {asan} LD_PRELOAD | cut -d: -f1",
        )
        *seen, (first,) = parts(batch(slurm, TWO_TASKS, script))
    finally:
        del slurm.head.env["ASAN_OPTIONS"]
    assert seen == [["0", "1"], ["verify_asan_link_order=0:detect_leaks=0"], ["0", "1"]] and "libasan" in first


def test_users_own_preload_stays(slurm):
    own = build.program("libplugin2.so")
    show = "srun -n1 %s printenv LD_PRELOAD"
    script = shlex.quote(in_turn(show % "", show % "--gpushim=off"))
    added, removed = parts(slurm.run(f"salloc -Q --gpushim sh -c {script}", env={"LD_PRELOAD": own}))
    first, _, last = added[0].split(":")
    assert (first, last, removed) == (f"{build.library}.0", str(own), [str(own)])


def test_static_program(either):
    show = f"{build.program('show_environment_static')} CUDA_VISIBLE_DEVICES"
    assert lines(either.run(f"srun {TWO_TASKS} {show}", preload=True)) == ["0,1", "0,1"]
    by_path = f"PATH=$PATH:{build.program('')} srun {TWO_TASKS} -l --gpushim=map=1,0 {show.split('/')[-1]}"
    result = either.run(f"{by_path} | tr -d ' '", env={"SLURM_TASK_PROLOG": None})
    assert (lines(result), result.stderr) == (REVERSED, "")


def test_musl_program_is_bound_without_the_preload(slurm):
    compile_program(need("musl-gcc"), "show_environment.c", slurm.head.directory / "musl")
    srun = f"srun {TWO_TASKS} ./musl CUDA_VISIBLE_DEVICES LD_PRELOAD"
    assert lines(slurm.run(srun)) == ["0,1", "0,1", "unset", "unset"]
    assert lines(slurm.run(f"salloc -Q {TWO_TASKS} --gpushim {srun}")) == ["0", "1", "unset", "unset"]


def test_static_program_that_stays_unbound_is_named(slurm):
    show = f"{build.program('show_environment_static')} CUDA_VISIBLE_DEVICES"
    alone = slurm.run(f"srun -n1 --gres=gpu:2 --gpushim {show}")
    assert (lines(alone), alone.stderr) == (["0,1"], ""), "a lone task keeps its GPUs in any case"
    locking = "srun -n1 --gres=gpu:2 --gpushim=policy=lock"
    unbound = slurm.run(f"{locking} {show}")
    assert lines(unbound) == ["0,1"] and "gpushim exec" in unbound.stderr
    assert slurm.run(f"{locking} gpushim exec {show}").stdout == "0\n"
    (crowded,) = own_lines(slurm.run(f"srun -w n1 -n4 --gres=gpu:2 --gpushim {show}").stderr)
    assert "4 ranks on n1 share 2" in crowded
    refused = slurm.run(f"srun {TWO_TASKS} --gpushim=map=5,6 {show}")
    assert (refused.returncode, refused.stdout) == (125, "") and "position 5" in refused.stderr
    configure(slurm, "on")
    for options in ("-n1 --gres=gpu:2", "-w n1 -n4"):
        unasked = slurm.run(f"srun {options} {show}")
        assert (unasked.returncode, unasked.stderr) == (0, "")
    refused = slurm.run(f"GPUSHIM_MAP=5,6 srun {TWO_TASKS} {show}")
    assert lines(refused) == ["0,1", "0,1"] and "position 5" in refused.stderr


def heterogeneous(first, second, program=""):
    return f"{TWO_TASKS} {first} {program} : -w n2 -n2 --gres=gpu:2 {second} {program}"


def test_heterogeneous_job_with_one_option_for_all(slurm):
    result = slurm.run(f"srun {heterogeneous('--gpushim', '--gpushim', './sim')}")
    assert (slurm.seen(result), own_lines(result.stderr)) == (EACH_ITS_OWN, [])
    result = slurm.run(f"salloc -Q {heterogeneous('--gpushim', '--gpushim')} srun ./sim : ./sim")
    assert (slurm.seen(result), own_lines(result.stderr)) == (EACH_ITS_OWN, [])
    result = batch(slurm, heterogeneous("--gpushim", "--gpushim"), "srun ./sim : ./sim")
    assert (slurm.seen(result), own_lines(result.stderr)) == (EACH_ITS_OWN, [])


@pytest.mark.parametrize("options", [("--gpushim", ""), ("", "--gpushim")])
def test_one_components_option_is_said_to_hold_for_all(slurm, options):
    result = slurm.run(f"srun {heterogeneous(*options, './sim')}")
    (line,) = own_lines(result.stderr)
    assert slurm.seen(result) == EACH_ITS_OWN and "holds for all components" in line


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (f"srun {heterogeneous('--gpushim=map=1,0', '--gpushim=off', 'true')}", "'map=1,0' and 'off'"),
        (f"salloc {heterogeneous('--gpushim=map=1,0', '--gpushim=off')} true", "'map=1,0' and 'off'"),
        (f"sbatch {heterogeneous('', '--gpushim')} --wrap true", "first component"),
    ],
)
def test_option_that_slurm_would_drop_is_refused(slurm, command, words):
    result = slurm.run(command)
    (line,) = own_lines(result.stderr)
    assert result.returncode == 125 and words in line
    assert slurm.run("squeue -h --states=pending,running").stdout == ""


def test_placement_is_logged_for_the_staff(slurm):
    configure(slurm, "on")
    result = slurm.run(f"srun {TWO_TASKS} --gpushim=map=1,0 printenv SLURM_JOB_ID")
    assert result.stderr == ""
    job = result.stdout.split()[0]
    logged = slurm.run(f"grep 'gpushim: job {job} ' /run/slurm/n1.log").stdout
    assert sorted(re.findall(r"task (\d): GPU (\d)", logged)) == [("0", "1"), ("1", "0")], logged


def test_closest_ranks_stay_distinct(slurm):
    result = slurm.run(f"srun {TWO_TASKS} --gpushim=map=closest ./sim")
    assert (slurm.seen(result), result.stderr) == (EACH_ITS_OWN[:2], "")


def test_doctor_notices_a_plugin_that_is_not_loaded(slurm):
    def codes():
        return [found["code"] for found in json.loads(slurm.run("/run/on n1 gpushim doctor --json").stdout)["findings"]]

    assert "plugin-not-loaded" not in codes()
    directory = slurm.head.directory
    (directory / "spank_gpushim.so").write_text("no library")
    (directory / "gpushim.plug").write_text(f"optional {directory}/spank_gpushim.so on\n")
    slurm.plugstack.write_text(f"# ours\ninclude {directory}/*.plug\n")
    assert lines(slurm.run(f"srun {TWO_TASKS} {SHOW_LIST}")) == UNBOUND
    assert "plugin-not-loaded" in codes()
