"""The recommended configurations, with the library in /etc/ld.so.preload of a private namespace."""

import re

import pytest
from support import frameworks
from support.node import client_command, json_lines, own_lines, slurm_task
from support.paths import SOURCE, build, need
from support.sandbox import sandboxed

ALL = [0, 1, 2, 3]
DDP = frameworks.Program("DDP", "torchrun --nproc-per-node 2 train_ddp.py", has_launcher=True, venv="python")
MPIRUN = "mpirun.openmpi --oversubscribe -np 4"
# Each job keeps its GPU until all six have one, or have failed to get one.
JOB = f"""#!/bin/sh
{{ until [ "$(ls started.* | wc -l)" -ge 4 ]; do sleep 0.05; done 2>/dev/null; echo; }} |
  {client_command("init", "list", "hold")} | {{ read -r line; echo "$line" >>reports; touch started.$$; cat; }}
"""


def install(configuration):
    """Shell lines for a sandbox. With no configuration, they leave it without gpushim: the control."""
    if configuration is None:
        return ""
    return f"""
mkdir /run/upper /run/work
mount -t overlay none -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work /etc
cp /run/hosts /etc/hosts
cp /run/nsswitch /etc/nsswitch.conf
cp {SOURCE}/packaging/config/{configuration}.conf /etc/gpushim.conf
echo {build.library} >/etc/ld.so.preload
"""


def run(node, configuration, script, **options):
    result = node.run(*sandboxed("bash", "-ec", install(configuration) + script), **options)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.parametrize("runner", ["ctest -j6", "make -j"])
@pytest.mark.parametrize(("configuration", "count"), [(None, 4), ("cluster", 4), ("lab", 1)])
def test_six_parallel_jobs_on_four_gpus(node, runner, configuration, count):
    need(runner.split()[0])
    (node.directory / "job").write_text(JOB)
    (node.directory / "CTestTestfile.cmake").write_text("".join(f"add_test(t{n} /bin/sh job)\n" for n in range(6)))
    (node.directory / "Makefile").write_text("all: 1 2 3 4 5 6\n1 2 3 4 5 6:\n\tsh job\n")
    run(node, configuration, runner)
    seen = [node.numbers(report) for report in json_lines((node.directory / "reports").read_text())]
    assert [len(gpus) for gpus in seen] == [count] * 6 and {gpu for gpus in seen for gpu in gpus} == set(ALL)


@pytest.mark.parametrize("configuration", [None, "cluster"])
def test_single_task_with_four_gpus(node, configuration):
    task = " ".join(f"{name}={value}" for name, value in slurm_task(0, 1, CUDA_VISIBLE_DEVICES="0,1,2,3").items())
    result = run(node, configuration, f"{task} {client_command()}")
    assert (node.seen(result), result.stderr) == ([ALL], "")


@pytest.mark.parametrize("configuration", [None, "cluster"])
def test_sites_existing_wrapper(node, configuration):
    (node.directory / "wrapper").write_text(
        'rank=$OMPI_COMM_WORLD_LOCAL_RANK\nexport CUDA_VISIBLE_DEVICES=$((3 - rank))\nexec "$@" >rank.$rank\n'
    )
    result = run(node, configuration, f"{MPIRUN} bash wrapper {client_command('init', 'contexts')}; cat rank.?")
    assert (node.seen(result), own_lines(result.stderr)) == ([[3], [2], [1], [0]], [])


@pytest.mark.parametrize("configuration", [None, "cluster", "lab"])
def test_torchrun_script(double, configuration):
    # The double's node has an /etc of its own already, and its own line in the list of preloads.
    copy = f"cp {SOURCE}/packaging/config/{configuration}.conf /etc/gpushim.conf"
    prefix = f"{copy} && echo {build.library} >>/etc/ld.so.preload &&" if configuration else ""
    outcome = frameworks.run(double, DDP, prefix)
    assert (outcome.gpus, outcome.leaders, own_lines(outcome.result.stderr)) == ([[0], [1]], [0], [])


@pytest.mark.parametrize(("configuration", "expected"), [(None, [0, 0, 0, 0]), ("cluster", ALL)])
def test_a_program_that_takes_device_0_needs_one_variable(node, configuration, expected):
    result = run(node, configuration, f"GPUSHIM_VIEW=only {MPIRUN} {client_command('init', 'retain:0')}")
    assert sorted(gpu for (gpu,) in node.seen(result)) == expected


@pytest.mark.parametrize("file", ["cluster.conf", "no file"])
@pytest.mark.parametrize("prefix", ["", MPIRUN, "env CUDA_VISIBLE_DEVICES=junk", "env RAY_RAYLET_PID=1"])
def test_an_ambient_process_sees_what_it_would_without_gpushim(node, file, prefix):
    def seen(configuration):
        removal = "rm -f /etc/gpushim.conf;" if file == "no file" and configuration else ""
        result = run(node, configuration, f"{removal} {prefix} {client_command('init', 'environment', 'list')}")
        variables = sorted(re.findall(r"^_?(?:CUDA|GPUSHIM|JAX|RAY|TRAIN|PRTE)_.*", result.stdout, re.MULTILINE))
        return node.seen(result), variables, own_lines(result.stderr)

    assert seen("cluster") == seen(None)


def test_an_ambient_pile_up_is_reported_and_exec_mends_it(node):
    job = f"{MPIRUN} {client_command('init', 'retain:0')}"
    (line,) = own_lines(run(node, "cluster", job).stderr)
    assert "have a context on GPU 0" in line and "gpushim exec" in line
    mended = run(node, "cluster", f"gpushim exec -- {job}")
    assert (sorted(node.seen(mended)), mended.stderr) == ([[0], [1], [2], [3]], "")


@pytest.mark.parametrize(("line", "gpus"), [("unranked = keep", 1), ("map = cyclic", 1), ("view = rank", 4)])
def test_a_file_that_chooses_anything_holds_for_ambient_ranks(node, line, gpus):
    result = run(node, "cluster", f"echo '{line}' >/etc/gpushim.conf; {MPIRUN} {client_command()}")
    assert [len(seen) for seen in node.seen(result)] == [gpus] * 4


def test_a_monitoring_service_leases_nothing(node):
    result = run(node, "lab", f"cp {build.program('client')} dcgm-exporter; ./dcgm-exporter init list")
    assert (node.seen(result), list(node.leases.iterdir())) == ([ALL], [])


def test_doctor_notices_that_only_root_can_read_the_configuration(node):
    assert "No problem found" in run(node, "cluster", "gpushim doctor").stdout
    assert "config-private" in run(node, "cluster", "chmod 600 /etc/gpushim.conf; ! gpushim doctor").stdout
