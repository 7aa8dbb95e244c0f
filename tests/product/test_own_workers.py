"""A process is never refused because of its own job's workers, and under lab.conf separate jobs wait."""

import shutil

import pytest
from support.leasing import ALICE, BOB, go_on, try_lease, with_other_users
from support.node import client_command, json_lines, read_line
from support.paths import SOURCE

POOL = """
import ctypes, multiprocessing, sys
def start_cuda(everyone):
    result = ctypes.CDLL("libcuda.so.1").cuInit(0)
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    sys.stdout.write(f"{result}:{getenv(b'CUDA_VISIBLE_DEVICES').decode()}\\n")
    sys.stdout.flush()
    everyone.wait()
if __name__ == "__main__":
    multiprocessing.set_start_method(sys.argv[1])
    everyone = multiprocessing.Barrier(8)
    workers = [multiprocessing.Process(target=start_cuda, args=(everyone,)) for _ in range(8)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
"""
CLIENT = client_command("init", "list", "hold")


def lab(node):
    return {"GPUSHIM_CONFIG": shutil.copy(SOURCE / "packaging/config/lab.conf", node.directory)}


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("setting", ["none", "share", "lab.conf"])
def test_eight_workers_run_on_four_gpus(node, method, setting):
    (node.directory / "pool.py").write_text(POOL)
    env = {"none": {}, "share": {"GPUSHIM_UNRANKED": "share"}, "lab.conf": lab(node)}[setting]
    result = node.run("python3", "pool.py", method, env=env, preload=True, check=True)
    assert sorted(result.stdout.split()) == [f"0:{gpu}" for gpu in range(4) for _ in range(2)]


def test_workers_join_only_their_own_job(node, public_build):
    with_other_users(node, public_build)
    client = f"{node.build.program('client')} init list hold"
    node.hold(user=BOB)
    node.next_gpus(node.start(*client.split(), preload=True, user=ALICE))
    workers = node.start("bash", "-c", f"for _ in 1 2 3 4; do {client} <&0 & done; wait", preload=True, user=ALICE)
    assert sorted(node.next_gpus(workers)[0] for _ in range(4)) == [2, 2, 3, 3]
    assert "no GPU is free" in node.refusal(user=ALICE)
    assert try_lease(node, user=ALICE) is None


def test_under_lab_conf_a_one_gpu_program_prints_nothing(node):
    result = node.client(env=lab(node))
    assert (result.gpus, result.stderr) == ([0], "")


def test_under_lab_conf_a_scripts_separate_jobs_wait_and_say_so(make_node):
    node = make_node("--gpus", 1)
    sweep = node.start("bash", "-c", f"{CLIENT} <&0 & {CLIENT} <&0 & wait", env=lab(node), preload=True)
    assert "waiting for 1 GPU" in read_line(sweep.stderr)
    assert node.next_gpus(sweep) == [0] and len(node.status()["gpus"][0]["leases"]) == 1
    go_on(sweep)
    assert node.numbers(json_lines(read_line(sweep.stdout))[0]) == [0]


def test_under_lab_conf_gpu_lock_still_answers_at_once(make_node):
    node = make_node("--gpus", 1)
    node.hold()
    assert node.run("gpu_lock", "--id", env=lab(node)).stdout == "-1\n"
