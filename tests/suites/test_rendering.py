"""NVIDIA's real EGL and Vulkan render on the job's GPU. The double's log of graphics contexts is the witness."""

import re
import shutil
import tempfile
from pathlib import Path

import pytest
from support import doctor
from support.double import RENDERING_GPUS, SHARED
from support.hardware_check import Run
from support.node import bare, json_lines, mpi_rank, own_lines, read_line, torchrun_worker
from support.paths import compile_program, need, tool
from support.podman import import_image, private_store

ON_GPU_2 = ("gpushim", "run", "--devices", "2", "--")
WAYS = {
    "first device": ["egl", "egl=0"],
    "CUDA's number": ["egl", "egl=2"],
    "default": ["egl=default"],
    "surfaceless": ["egl=surfaceless"],
    "vulkan": ["vulkan", "vulkan=0"],
}


def compiled(source, output, *flags):
    return compile_program(need("cc"), source, output, f"-I{tool('graphics/usr/include')}", *flags)


@pytest.fixture(scope="module")
def program():
    with tempfile.TemporaryDirectory(prefix="gpushim-test.") as directory:
        yield compiled("render.c", Path(directory, "render"))


@pytest.fixture
def node(make_double):
    return make_double(RENDERING_GPUS, "535")


def read_reports(node, text):
    """The program's reports, with GPUs by nvidia-smi's index. `on` is where the double saw its contexts."""
    reports, contexts = json_lines(text), node.rendering()
    for report in reports:
        for key in {"egl", "vulkan", "cuda"} & set(report):
            report[key] = node.numbers({"uuids": report[key]})
        report["groups"] = [node.numbers({"uuids": group}) for group in report.get("groups", [])]
        report["on"] = contexts.get(report["pid"], [])
    return reports


def render(node, *command, says=(), **options):
    result = node.run(*command, **options)
    assert result.returncode == 0, result.stderr
    lines = own_lines(result.stderr)
    assert len(lines) == len(says) and all(map(str.__contains__, lines, says)), result.stderr
    reports = read_reports(node, result.stdout)
    return reports[0] if len(reports) == 1 else reports


@pytest.mark.parametrize("way", WAYS)
def test_lease(node, program, way):
    control = render(node, program, *WAYS[way], env={"CUDA_VISIBLE_DEVICES": 2})
    assert control["on"] == [1 if way == "CUDA's number" else 0]
    leased = render(node, *ON_GPU_2, program, *WAYS[way])
    assert (leased["on"], leased["drew"], leased["has_cuda"]) == ([2], 1, 0)


def test_lists(node, program):
    def lists(*command, **options):
        report = render(node, *command, program, "egl", "vulkan", **options)
        return report["egl"], report["vulkan"], report["groups"]

    assert lists() == ([0, 2, 1], [0, 1, 2], [[0], [1], [2]])
    assert lists(*ON_GPU_2) == ([2, 2, 2], [2], [[2]])
    two = ("gpushim", "run", "--gpus", "2", "--devices", "1,2", "--")
    cuda = render(node, *two, program, "cuda")["cuda"]
    assert sorted(cuda) == [1, 2] and lists(*two) == ([*cuda, cuda[0]], cuda, [[gpu] for gpu in cuda])
    # The program may choose within its lease, and cannot leave it.
    assert lists(*two, "env", "CUDA_VISIBLE_DEVICES=2") == ([2, 2, 2], [2], [[2]])
    assert lists(*ON_GPU_2, "env", "-u", "CUDA_VISIBLE_DEVICES") == ([2, 2, 2], [2], [[2]])
    assert [render(node, *front, program, "vulkan-1.0")["count"] for front in ((), ON_GPU_2)] == [3, 1]


def test_a_list_that_cuda_has_read_stands(node, program):
    two = ("gpushim", "run", "--gpus", "2", "--devices", "1,2", "--")
    report = render(node, *two, program, "CUDA_VISIBLE_DEVICES=2", "cuda", "CUDA_VISIBLE_DEVICES=1", "egl", "egl=0")
    assert report["cuda"] == report["on"] == [2]


def test_a_program_that_hides_its_gpu_from_cuda_renders_on_it(node, program):
    steps = ("CUDA_VISIBLE_DEVICES=", "egl", "egl=0", "vulkan", "vulkan=0", "cuda")
    for front, env in ((ON_GPU_2, {}), (("gpushim", "exec", "--"), mpi_rank(2, 3))):
        report = render(node, *front, program, *steps, env=env)
        assert (report["on"], report["cuda"]) == ([2], [])


def test_vulkaninfo(node):
    def run(*front):
        text = node.run(*front, "vulkaninfo", "--summary", check=True).stdout
        return node.numbers({"uuids": re.findall(r"deviceUUID += (\S+)", text)}), list(node.rendering().values())

    assert run() == ([0, 1, 2], [[0, 1, 2]])
    assert run(*ON_GPU_2) == ([2], [[2]])


@pytest.mark.parametrize("steps", [["egl", "egl=0"], ["vulkan", "vulkan=0"]], ids=["egl", "vulkan"])
def test_mpi_ranks(node, program, steps):
    mpirun = (need("mpirun.openmpi"), "--oversubscribe", "-np", "3", program, *steps)
    assert [report["on"] for report in render(node, *mpirun)] == [[0]] * 3
    assert sorted(report["on"] for report in render(node, *mpirun, preload=True)) == [[0], [1], [2]]


@pytest.mark.parametrize("api", ["egl", "vulkan"])
def test_ranks_that_index_by_rank(node, program, api):
    """The map is neither EGL's order nor the bus's, by which Vulkan's loader would sort."""
    for rank, gpu in enumerate([2, 1, 0]):
        env = {**torchrun_worker(rank, 3), "GPUSHIM_MAP": "2,1,0"}
        assert render(node, program, api, f"{api}=rank", env=env, preload=True)["on"] == [gpu]
    assert render(node, program, api, f"{api}=rank", env=torchrun_worker(0, 3))["on"] == [0]


@pytest.mark.parametrize("steps", [["egl", "egl=0"], ["egl=default"], ["vulkan", "vulkan=0"]], ids=" ".join)
def test_spread_workers(node, program, steps):
    job = ("gpushim", "run", "--gpus", "2", "--devices", "1,2")
    workers = render(node, *job, "--unranked", "spread", "--", program, "fork", *steps, "cuda")
    assert sorted(worker["on"] for worker in workers) == [[1], [2]]
    assert all(worker["on"] == worker["cuda"] for worker in workers)
    first, second = render(node, *job, "--", program, "fork", *steps)
    assert first["on"] == second["on"]


def test_forks_of_a_process_that_has_listed_use_cuda_and_are_spread(node, program):
    job = ("gpushim", "run", "--gpus", "3", "--unranked", "spread", "--")
    first, second = render(node, *job, program, "egl", "fork", "cuda")
    assert sorted([first["egl"][0], *first["cuda"], *second["cuda"]]) == [0, 1, 2]


@pytest.mark.parametrize("env", [{}, {"GPUSHIM_POLICY": "lock"}, {"GPUSHIM_POLICY": "rank"}, {"GPUSHIM_POLICY": "off"}])
def test_a_process_that_is_not_bound_is_left_alone(node, program, env):
    process = node.start(program, "egl", "vulkan", "egl=default", "hold", env=env, preload=True)
    (report,) = read_reports(node, read_line(process.stdout))
    assert (report["egl"], report["vulkan"], report["on"], report["has_cuda"]) == ([0, 2, 1], [0, 1, 2], [0], 0)
    assert node.lease_files() == [] and process.communicate()[1] == ""


def test_a_process_that_leases_after_it_has_listed_draws_on_its_lease(node, program):
    env = {"GPUSHIM_POLICY": "lock", "GPUSHIM_DEVICES": 2}
    report = render(node, program, "egl", "cuda", "egl=0", env=env, preload=True)
    assert (report["egl"], report["on"]) == ([0, 2, 1], [2])


def test_a_job_that_has_yet_to_lease_keeps_to_its_hold_or_allocation(node, program):
    script = f"gpushim acquire --devices 2 >/dev/null; gpushim exec -- {program} egl egl=0 vulkan; true"
    report = render(node, "bash", "-c", script)
    assert report["on"] == report["vulkan"] == [2]
    batch = {"SLURM_JOB_ID": 7, "CUDA_VISIBLE_DEVICES": 2}
    assert render(node, program, "egl", "egl=0", env=batch, preload=True)["on"] == [2]


def test_displays_are_left_alone(node, program):
    """No X server runs here, so its display fails as it does without gpushim, and does not turn into a GPU's."""
    x11 = {"DISPLAY": ":9"}
    for front in ((), ON_GPU_2):
        assert render(node, *front, program, "egl=default", env=x11)["on"] == []
        assert render(node, *front, program, "vulkan-window", env=x11)["vulkan"] == [0, 1, 2]
    # What asks for no window is headless, whatever DISPLAY says.
    assert render(node, *ON_GPU_2, program, "egl", "egl=0", "vulkan", "vulkan=0", env=x11)["on"] == [2]
    assert render(node, *ON_GPU_2, program, "vulkan-window")["vulkan"] == [2]


@pytest.mark.parametrize(
    ("rank", "steps", "held"),
    [
        (mpi_rank, ["egl"], []),
        (mpi_rank, ["egl=default"], [1]),
        (mpi_rank, ["vulkan", "vulkan=0"], [1]),
        (torchrun_worker, ["egl", "egl=rank"], [1]),
        (torchrun_worker, ["cuda", "egl", "egl=rank"], [1]),
        (torchrun_worker, ["vulkan", "vulkan=2"], [1, 2]),
    ],
)
def test_a_rank_that_renders_keeps_leases_away(node, program, rank, steps, held):
    process = node.start(program, *steps, "hold", env=rank(1, 3), preload=True)
    read_line(process.stdout)
    assert node.held() == held
    assert (node.gpushim("exec", "--lock", "--devices", "1", "--", "true").returncode != 0) == bool(held)
    process.communicate()
    assert node.held() == []


@pytest.mark.parametrize("steps", [["egl"], ["egl=default"], ["vulkan"]], ids=" ".join)
def test_a_mig_instance_is_said_to_have_no_device(make_double, program, steps):
    node = make_double("a100,a100:mig=2", "535")
    job = ("gpushim", "run", "--devices", node.instances[0], "--")
    report = render(node, *job, program, *steps, says=[f"has no device for GPU {node.instances[0]}"])
    assert report["on"] == report.get(steps[0], []) == []


@pytest.mark.parametrize("gpus", ["l4:dead,l4,l4,l4", "l4,l4:denied,l4,l4", "t4,l4,h100"])
def test_rendering_agrees_with_cuda_on_an_uneven_node(make_double, program, gpus):
    node = make_double(gpus, "535")
    for front, env in ((ON_GPU_2, {}), (("gpushim", "exec", "--"), {**mpi_rank(1, 2), "CUDA_VISIBLE_DEVICES": "1,0"})):
        (gpu,) = render(node, *front, program, "cuda", env=env)["cuda"]
        report = render(node, *front, program, "egl", "egl=0", env=env)
        assert (report["on"], report["has_cuda"]) == ([gpu], 0)


def test_a_healthy_node_needs_no_nvml(node, program):
    """Starting it would take many times as long as all the rest."""
    loader = ("env", "LD_DEBUG=files", program, "egl", "vulkan")
    spread = ("gpushim", "run", "--gpus", "2", "--unranked", "spread", "--")
    shuffled = {**torchrun_worker(1, 3), "GPUSHIM_MAP": "1,2,0"}
    for front, env in ((ON_GPU_2, {}), (spread, {}), ((), shuffled), ((), {})):
        log = node.run(*front, *loader, env=env, preload=True, check=True).stderr
        started = "".join(re.findall("calling init: .*", log))
        assert "libEGL_nvidia" in started and "libnvidia-ml" not in started and "libcuda" not in started


def test_container_in_a_lease(node, program):
    need("podman")
    node.env.update(private_store(node.directory))
    root = node.directory / "empty"
    root.mkdir()
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(Path("/", name).readlink())
    node.run(*import_image(root, f"ENV LD_LIBRARY_PATH={SHARED}/lib"), check=True)
    paths = [*node.container_mounts(), "/usr", "/etc/glvnd", "/etc/vulkan", SHARED / "contexts", program]
    volumes = [f"--volume={path}:{path}" for path in paths] + ["--pid=host"]
    steps = (program, "egl", "egl=0", "vulkan", "vulkan=0")
    assert render(node, "podman", "run", "--rm", *volumes, "empty", *steps)["on"] == [0]
    container = (
        "gpushim",
        "container",
        "--run",
        *(f"--option={option}" for option in volumes),
        "podman",
        "empty",
        "--",
    )
    assert render(node, *ON_GPU_2, *container, *steps)["on"] == [2]
    assert render(node, *container, *steps, env=mpi_rank(2, 3))["on"] == [2]


def test_groups_keep_only_the_jobs_gpus(make_node, scratch):
    """The double has no group of several cards, and no other maker's driver, so these are mocks."""
    node = make_node("--gpus", "4")
    node.env["MOCK_UUIDS"] = "".join(map(bare, node.uuids))
    nvidias = compiled("mock_vulkan_driver.c", scratch / "libGLX_nvidia.so.0", "-shared", "-fPIC")
    others = shutil.copy(nvidias, scratch / "libvulkan_other.so")
    loader = compiled("mock_vulkan_driver.c", scratch / "loader", "-DMAIN")

    def groups(*front):
        return node.run(*front, loader, others, nvidias, check=True).stdout.splitlines()

    assert groups() == ["0123", "0123"]
    assert groups("gpushim", "run", "--gpus", "2", "--devices", "2,3", "--") == ["0123", "23"]
    # This order is not the bus's, and the loader can keep it only if no other driver's devices come first.
    assert groups("gpushim", "run", "--gpus", "2", "--devices", "0,3", "--", "env", "CUDA_VISIBLE_DEVICES=3,0") == [
        "",
        "30",
    ]


def test_doctor(node):
    report = doctor.report(node)
    assert report["egl_gpus"] == report["vulkan_gpus"] == node.uuids
    assert "no-graphics-device" not in doctor.codes(node)
    node.rendering()
    in_job = node.run(*ON_GPU_2, "gpushim", "doctor").stdout
    assert re.search(r"EGL +can render on 1 of 1\n.*Vulkan +can render on 1 of 1\n", in_job), in_job
    assert list(node.rendering().values()) == [[2]]
    found = doctor.finding(node, "no-graphics-device", env={"VK_ICD_FILENAMES": node.directory / "none.json"})
    assert found["saw"] == f"Vulkan has no device for {', '.join(node.uuids)}"


def test_doctor_under_mig(make_double):
    node = make_double("a100:mig=2", "535")
    assert f"EGL has no device for {node.instances[0]}" in doctor.finding(node, "no-graphics-device")["saw"]


def test_hardware_check(node):
    assert Run(node, "rendering").verdicts("EGL|Vulkan") == ["ok"] * 5
    # Without its manifest, each loader finds no driver of NVIDIA's.
    nowhere = dict.fromkeys(("VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES"), node.directory / "none.json")
    assert Run(node, "rendering", env=nowhere).verdicts("EGL|Vulkan") == ["FAIL"] * 5
