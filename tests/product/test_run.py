"""gpushim run, and parents that hand GPUs to their children. A neighbour holds GPU 0."""

import json
import shutil

import pytest
from support.leasing import assert_says
from support.node import client_command, mpi_rank, own_lines, read_line, torchrun_worker, wait_until
from support.paths import build, need

SHOW = ("printenv", "CUDA_VISIBLE_DEVICES")


@pytest.fixture
def node(make_node):
    node = make_node("--gpus", "4")
    node.neighbour = node.hold()
    return node


def loop(numbers="0 1"):
    return ("sh", "-c", f"for i in {numbers}; do CUDA_VISIBLE_DEVICES=$i {client_command()}; done")


def run_in_front_of(node, command, *flags, **options):
    """The launcher is one in name only, and prints its list last."""
    program, *arguments = command.split()
    shutil.copy(build.program("show_environment"), node.directory / program)
    return node.gpushim("run", *flags, "--", f"./{program}", *arguments, "CUDA_VISIBLE_DEVICES", **options)


@pytest.mark.parametrize("flavour", ["openmpi", "mpich"])
def test_mpi_job_gets_a_gpu_for_each_rank(node, flavour):
    mpirun = (need(f"mpirun.{flavour}"), *(["--oversubscribe"] if flavour == "openmpi" else []), "-n", 2, "sh", "-c")
    by_rank = client_command("init", "retain:$OMPI_COMM_WORLD_LOCAL_RANK$MPI_LOCALRANKID")
    assert sorted(node.seen(node.run(*mpirun, by_rank))) == [[0], [1]]
    for flags, script in ((("--view", "rank"), by_rank), ((), client_command())):
        result = node.gpushim("run", *flags, "--", *mpirun, script)
        assert (sorted(node.seen(result)), result.stderr) == ([[1], [2]], "")


@pytest.mark.parametrize(
    ("command", "count"),
    [
        ("torchrun --standalone --nproc-per-node 2 train.py", 2),
        ("torchrun --nproc_per_node=2 train.py --nproc-per-node 3", 2),
        ("torchrun --nproc-per-node gpu train.py", 4),
        ("torchrun train.py --nproc-per-node 3", 1),
        ("python3 -u -m torch.distributed.run --nproc-per-node 3 -m train", 3),
        ("accelerate launch --multi_gpu --num_processes 2 train.py", 2),
        ("accelerate launch --num_machines 2 --num_processes=6 train.py", 3),
        ("deepspeed --num_gpus=2 train.py", 2),
        ("deepspeed --include localhost:0,1,2 train.py", 3),
        ("horovodrun -np 2 python train.py", 2),
        ("mpirun --mca btl self -np 2 ./sim -n 3", 2),
        ("mpirun -n 2 -pmi-port ./a -n 1000", 2),
        ("mpirun -n 2 --new-switch ./a --size 3", 2),
        ("mpirun --new-option 5 --new-switch --new=value -n 2 ./a", 2),
        ("mpirun -H localhost:4 -x A --map-by ppr:1:socket --bind-to core -n 2 ./a", 2),
        ("mpirun --map-by ppr:3:node ./a -n 2", 3),
        ("torchrun --rdzv_backend c10d --nproc 2 train.py", 2),
        ("mpirun -n 1 ./a : -n 2 ./b", 3),
        ("mpirun -n 64 ./sim", 4),
        ("mpiexec -genv A 1 -n 8 -ppn 2 ./sim", 2),
        ("mpirun_rsh -np 2 a b ./sim", 2),
        ("./sim -n 2", 1),
    ],
)
def test_count_comes_from_the_launchers_command_line(make_node, command, count):
    result = run_in_front_of(make_node("--gpus", "4"), command)
    assert (result.stdout.splitlines()[-1], result.stderr) == (",".join(map(str, range(count))), "")


@pytest.mark.parametrize(
    "command",
    [
        "mpirun -n 2 --new-switch ./a -n 1000",
        "mpirun --oversubscribe ./sim -n 3",
        "mpirun -H localhost:4 ./sim",
        "mpirun --hostfile hosts ./sim",
        "mpirun --map-by ppr:4:socket ./sim",
        "mpirun -npersocket 4 ./sim",
        "mpirun -n 1 ./a : -H localhost:3 ./b",
        "mpirun --app ranks.txt",
        "torchrun --new-switch train.py --nproc-per-node 3",
        "deepspeed --new-switch train.py --num_gpus 3",
        "accelerate launch --config_file four.yaml train.py",
    ],
)
def test_count_that_is_not_certain_is_asked_for(make_node, command):
    node = make_node("--gpus", "4")
    result = run_in_front_of(node, command)
    assert (result.returncode, result.stdout) == (125, "") and "gpushim run --gpus N" in result.stderr
    assert_says(result.stderr, "count-uncertain")
    assert run_in_front_of(node, command, "--gpus", 2).stdout.endswith("0,1\n")
    assert run_in_front_of(node, command, "--devices", 3).stdout.endswith("3\n"), "one GPU leaves no choice"


def test_hydra_starts_one_rank_of_a_bare_program(node):
    assert node.gpushim("run", need("mpirun.mpich"), *SHOW).stdout == "1\n"


@pytest.mark.parametrize("job", [{}, {"SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": "1,2"}], ids=["outside", "inside"])
def test_srun_is_refused_at_once(node, job):
    result = run_in_front_of(node, "srun -n 2 ./sim", "--gpus", 2, env=job)
    assert (result.returncode, result.stdout) == (125, "") and "srun gpushim run" in result.stderr
    assert_says(result.stderr, "lease-before-srun")


def test_gpu_whose_number_is_below_the_count_is_at_that_position(node):
    assert [node.gpushim("run", "--gpus", count, *SHOW).stdout for count in (1, 2, 3)] == ["1\n", "2,1\n", "3,1,2\n"]


def test_program_that_starts_itself_again_sees_all_its_gpus(node):
    script = f"LOCAL_RANK=1 {client_command()}; {client_command('set:LOCAL_RANK=0', 'init', 'list')}"
    result = node.gpushim("run", "--gpus", 2, "--map", "1,0", "--", "sh", "-c", script)
    assert (node.seen(result), result.stderr) == ([[2, 1]] * 2, "")


@pytest.mark.parametrize("numbers", ["0 1", "$(echo $CUDA_VISIBLE_DEVICES | tr , ' ')"], ids=["fixed", "given"])
def test_loop_uses_both(node, numbers):
    result = node.gpushim("run", "--gpus", 2, "--", *loop(numbers))
    assert (node.seen(result), result.stderr) == ([[2], [1]], "")


def test_no_list_leads_outside_the_lease(node):
    result = node.gpushim("run", "--gpus", 2, "--", *loop(f"3 {node.uuids[0]}"))
    assert (node.seen(result), len(own_lines(result.stderr))) == ([[], []], 2)


def test_reservations_are_taken_first(node):
    assert node.gpushim("acquire", "--for", "1m", "--devices", 3).returncode == 0
    assert node.gpushim("run", *SHOW).stdout == "3\n"
    node.gpushim("release", 3)


def test_waits_unless_told_not_to(node):
    assert node.gpushim("run", "--gpus", "all", "--wait", 0, "--", "true").returncode == 75
    job = node.start(build.command, "run", "--gpus", "all", *SHOW)
    wait_until(lambda: node.status()["queue"])
    node.neighbour.communicate()
    assert job.communicate()[0] == "0,1,2,3\n"


def test_overruled_loop_is_told_the_way(node):
    result = node.gpushim("exec", "--lock", "--gpus", 2, "--", *loop())
    (line,) = own_lines(result.stderr)
    assert node.seen(result) == [[1, 2], [1]] and "'gpushim run'" in line and "--gpus all" in line


def test_all_gpus_for_a_parent_to_hand_out(make_node):
    node = make_node("--gpus", "4")
    result = node.gpushim("exec", "--gpus", "all", "--", *loop("0 3"), env=mpi_rank(1, 2))
    assert (node.seen(result), result.stderr) == ([[0], [3]], "")


@pytest.mark.parametrize("listed_by_uuid", [False, True])
def test_gpu_is_the_same_gpu_in_any_spelling(node, listed_by_uuid):
    env = {"CUDA_VISIBLE_DEVICES": ",".join(node.uuids) if listed_by_uuid else None}
    spellings = f"2 {node.uuids[2]} {node.uuids[2][:12]} 02"
    result = node.gpushim("exec", "--lock", "--gpus", 2, "--", *loop(spellings), env=env)
    assert (node.seen(result), result.stderr) == ([[2]] * 4, "")


def test_policy_off_inside_a_rank_gives_the_pool_back(node):
    env = {**mpi_rank(1, 2), "CUDA_VISIBLE_DEVICES": "3,2"}
    in_child = node.run("sh", "-c", f"GPUSHIM_POLICY=off {client_command()}", env=env, preload=True)
    assert node.seen(in_child) == [[3, 2]]
    assert node.client("set:GPUSHIM_POLICY=off", "init", "list", env=env).gpus == [3, 2]
    leased = node.gpushim("exec", "--lock", "--gpus", 2, "--", "env", "GPUSHIM_POLICY=off", *SHOW)
    assert leased.stdout == "1,2\n"


def test_a_launcher_inside_a_script_is_told_that_the_lease_is_too_small(node):
    mpirun = f"{need('mpirun.openmpi')} --oversubscribe -n 2"
    by_rank = f"sh -c '{client_command('init', 'retain:$OMPI_COMM_WORLD_LOCAL_RANK')}'"
    view = {"GPUSHIM_VIEW": "rank"}
    for script in ('gpushim run -- sh -c "$JOB"', f"{mpirun} gpushim run -- {by_rank}"):
        (line,) = own_lines(node.run("sh", "-c", script, env={"JOB": f"{mpirun} {by_rank}", **view}).stderr)
        assert "rank 1 has no device 1, because its job leased 1 GPU" in line and "gpushim run --gpus N" in line
        assert_says(line, "lease-too-small")
    assert node.gpushim("run", "--gpus", 2, "--", "sh", "-c", f"{mpirun} {by_rank}", env=view).stderr == ""

    on_device_0 = client_command("init", "retain:0")
    (line,) = own_lines(node.gpushim("run", "--", "sh", "-c", f"{mpirun} {on_device_0}").stderr)
    assert "2 ranks" in line and "lease one for each rank" in line


@pytest.mark.parametrize(("gpus", "speakers"), [(1, [1]), (2, [2]), (3, [])])
def test_one_torchrun_worker_says_that_the_lease_is_too_small(node, gpus, speakers):
    def says_so(rank):
        worker = (f"{name}={value}" for name, value in torchrun_worker(rank, 3).items())
        errors = node.gpushim("run", "--gpus", gpus, "--", "env", *worker, "true").stderr
        return f"rank {rank} has no device {rank}" in errors

    assert [rank for rank in range(3) if says_so(rank)] == speakers


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (("run", "--", "CUDA_VISIBLE_DEVICES=1", "true"), "in front of gpushim"),
        (("exec", "--", "--view", "rank", "true"), "flags before the --"),
        (("run", "--gpus", "1,2", "true"), "--devices"),
        (("mpirun", "-np", "2", "true"), "'gpushim exec --'"),
        (("explain", "mpirun", "-np", "2", "./sim"), "'mpirun -np 2 ./sim' was not expected"),
    ],
)
def test_a_misplaced_word_is_answered_with_its_place(node, words, remedy):
    result = node.gpushim(*words)
    assert result.returncode in (125, 127) and remedy in result.stderr, result.stderr


@pytest.mark.parametrize(
    ("command", "gpus"),
    [
        ("vllm serve model", 1),
        ("vllm serve model --port 8000 -tp 2", 2),
        ("vllm serve --tensor_parallel_size=2 model -pp 2", 4),
        ("vllm serve model -dp 8 --data-parallel-size-local 3", 3),
        ("vllm serve model -tp 4 --nnodes 2", 2),
        ("python -m vllm.entrypoints.openai.api_server --tensor-parallel-size 3", 3),
        ("python -m sglang.launch_server --tp 2 --dp-size 2", 4),
        ("sglang serve --tp-size 2 --dp 2 --enable-dp-attention", 2),
        ("vllm serve --config serve.yaml", None),
    ],
)
def test_a_model_server_gets_the_gpus_of_its_parallel_sizes(make_node, command, gpus):
    node = make_node("--gpus", 8)
    program = node.directory / command.split()[0]
    program.write_text("#!/bin/sh\necho $CUDA_VISIBLE_DEVICES\n")
    program.chmod(0o755)
    result = node.gpushim("run", "--", program, *command.split()[1:])
    assert len(result.stdout.split(",")) == gpus if gpus else "--gpus N" in result.stderr


def site(node, text):
    (node.directory / "site.conf").write_text(text)
    return {"GPUSHIM_CONFIG": node.directory / "site.conf"}


def test_user_and_site_can_limit_the_wait(node):
    node.hold("--gpus", 3)
    for env in ({"GPUSHIM_WAIT": "0.05s"}, site(node, "wait = 0.05s"), site(node, "[program true]\nwait = 0")):
        assert node.gpushim("run", "--", "true", env=env).returncode == 75


@pytest.mark.parametrize("text", ["policy = off", "policy = rank", "unranked = keep"])
def test_run_leases_and_waits_whatever_the_sites_policy(node, text):
    holder = node.hold("--gpus", 3)
    process = node.start(build.command, "run", "--devices", 2, "--", *SHOW, env=site(node, text))
    assert "waiting for" in read_line(process.stderr)
    holder.communicate("\n")
    assert process.communicate()[0] == "2\n"


@pytest.mark.parametrize(
    ("text", "env", "expected"),
    [
        ("", {}, ("rank", "command")),
        ("[program sh]\nview = only", {}, ("only", "site")),
        ("view = only", {"GPUSHIM_VIEW": "first"}, ("first", "user")),
    ],
)
def test_default_of_run_is_weaker_than_the_site_and_the_user(node, text, env, expected):
    result = node.gpushim("run", "--", "sh", "-c", "gpushim explain --json", env={**site(node, text), **env})
    (view,) = (setting for setting in json.loads(result.stdout)["settings"] if setting["name"] == "view")
    assert (view["value"], view["source"]) == expected
