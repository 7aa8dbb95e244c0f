"""The commands of docs/frameworks.md, with the real programs and NVIDIA's real driver, each beside a control."""

import pytest
from support.docs import table_commands
from support.paths import need
from support.workers import run_workers

POOLS = {
    "multiprocessing": "python pool.py",
    "joblib": "python search.py",
    "hydra": "python sweep.py -m hydra/launcher=joblib hydra.launcher.n_jobs=4 +seed=1,2,3,4",
    "optuna": "python study.py",
    "dask": "python local_cluster.py",
}


def manuals(ending):
    (command,) = table_commands("docs/frameworks.md", f"-- {ending}")
    return command


@pytest.mark.parametrize("program", POOLS.values(), ids=POOLS)
def test_a_pool_uses_both_gpus_of_its_lease(double, program):
    assert run_workers(double, program).gpus == [0] * 4
    assert double.hold().gpus == [0]
    spread = run_workers(double, manuals(program))
    assert (spread.gpus, spread.lines) == ([1, 1, 2, 2], [])
    piled = run_workers(double, manuals(program).replace("--unranked spread", ""))
    assert piled.gpus == [2] * 4 and ["--unranked spread" in line for line in piled.lines] == [True]


def test_gunicorn_survives_a_reload(make_double):
    node, program = make_double("a100,a100"), "gunicorn --workers 4 app"
    assert run_workers(node, program).gpus == [0] * 8
    plain = run_workers(node, f"gpushim exec -- {program}")
    assert (set(plain.gpus), len(plain.gpus)) == ({0, 1}, 8)
    spread = run_workers(node, manuals(program))
    assert sorted(report["gpu"] for report in spread.reports[:4]) == [0, 0, 1, 1]
    assert (set(spread.gpus), len(spread.gpus), spread.lines) == ({0, 1}, 8, [])


def test_snakemakes_rules_divide_its_lease(double):
    assert double.hold().gpus == [0]
    result = run_workers(double, manuals("snakemake --cores 4"))
    assert sorted(report["gpu"] for report in result.reports[:2]) == [1, 2] and set(result.gpus) == {1, 2}


def test_dask_cuda(double):
    program = "python cuda_cluster.py"
    assert run_workers(double, program).gpus == [0, 1, 2, 3]
    assert double.hold().gpus == [0]
    leased = run_workers(double, manuals(program))
    assert (leased.gpus, leased.lines) == ([1, 2], [])
    early = run_workers(double, f"{manuals(program)} early")
    assert len(set(early.gpus)) == 1 and any("driver had started" in line for line in early.lines)


def test_each_notebook_gets_a_gpu(double):
    cell = "'import gpu; gpu.use()'"
    assert run_workers(double, f"python notebooks.py {cell}").gpus == [0, 0]
    server = manuals("jupyter lab").replace("jupyter lab", f"python notebooks.py {cell}")
    assert run_workers(double, server).gpus == [0, 1]


def test_a_cell_shows_that_it_waits(make_double):
    node = make_double("a100")
    node.hold()
    cell = "import gpushim\ntry: gpushim.lease(wait=1).__enter__()\nexcept gpushim.BusyError: pass"
    assert "waiting for 1 GPU" in run_workers(node, f"python notebooks.py '{cell}'").lines[0]


def test_tmux(double):
    need("tmux")
    start = "tmux new-session -d 'python -c \"import gpu; gpu.use()\"; tmux wait-for -S done; sleep 60'"
    script = "tmux new-session -d; {}; tmux wait-for done; tmux kill-server"
    env = {"TMUX_TMPDIR": double.directory, "SHELL": "/bin/sh"}
    assert double.hold().gpus == [0]
    outside = run_workers(double, script.format(f"gpushim run -- {start}"), env=env)
    assert outside.gpus == [0] and ["already running" in line for line in outside.lines] == [True]
    inside = run_workers(double, script.format(start.replace("python", "gpushim run -- python")), env=env)
    assert (inside.gpus, inside.lines) == ([1], [])
